#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// One dense variable, "w", which is large enough to be split into three records.
class StoredValues : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 5;
  static constexpr int64_t kColumns = 1 << 19;

  StoredValues() {
    for (int64_t row = 0; row < kRows; ++row)
      whole_.mutable_values<float>()[row * kColumns + row] = static_cast<float>(row + 1);
  }

  // Cuts "w" for two servers, so that the second one's piece begins at row `cut`.
  Placement cut_at(int64_t cut) const {
    return {{"w", {var_, {{".block0", 0, 0, 0, cut}, {".block1", 1, 0, cut, kRows - cut}}}}};
  }

  void write(const std::string& name, const Selection& selection, const Scope& scope) const {
    RecordWriter writer(folder_ / name);
    ScopeValues values(scope);
    write_values(selection, values, writer);
    writer.commit();
  }

  void load(const std::vector<std::string>& names, const Partition& partition) const {
    ValueLoader loader(partition);
    for (const std::string& name : names) {
      RecordReader reader(folder_ / name);
      loader.load(reader);
    }
    loader.expect_complete();
  }

  void expect_rows(const Tensor& actual, int64_t first, int64_t count) const {
    const Tensor expected = slice_rows(whole_, first, count);
    EXPECT_EQ(actual.shape(), expected.shape());
    EXPECT_TRUE(actual.to_vector<float>() == expected.to_vector<float>());
  }

  TempFolder folder_;
  VarDesc var_{.name = "w", .dtype = kFloat32, .shape = {kRows, kColumns}};
  Tensor whole_{kFloat32, {kRows, kColumns}};
};

TEST_F(StoredValues, AWholeValueLoadsIntoPiecesWhetherOrNotItsRecordIsSplit) {
  Scope scope;
  scope.set("w", whole_);
  const Placement whole = {{"w", placed_whole(var_)}};
  for (const bool splits : {false, true}) {
    write("all", {whole, TableContents::kWeights, 0, 1, splits}, scope);
    const Partition second{cut_at(1), Scope(), 1, 2};
    load({"all"}, second);
    EXPECT_THAT(second.scope.local_names(), ElementsAre("w.block1"));
    expect_rows(second.scope.get("w.block1"), 1, 4);
  }
}

TEST_F(StoredValues, PiecesLoadAsAWholeOnlyIfAllAreThere) {
  Scope scope;
  scope.set("w.block0", slice_rows(whole_, 0, 3));
  scope.set("w.block1", slice_rows(whole_, 3, 2));
  const Placement pieces = cut_at(3);
  write("first", {pieces, TableContents::kWeights, 0, 2, true}, scope);
  write("second", {pieces, TableContents::kWeights, 1, 2, true}, scope);
  const Partition alone{{{"w", placed_whole(var_)}}, Scope()};
  EXPECT_FAILS(kBadData, "3 of the 5 rows of 'w'", load({"first"}, alone));
  load({"second", "first"}, alone);
  expect_rows(alone.scope.get("w"), 0, kRows);
}

TEST_F(StoredValues, AVariableWithAnyNumberOfRowsLoadsWhole) {
  var_.shape[0] = kUnknownDim;
  const Placement whole = {{"w", placed_whole(var_)}};
  Scope scope;
  scope.set("w", whole_);
  write("all", {whole, TableContents::kWeights, 0, 1, false}, scope);
  const Partition loaded{whole, Scope()};
  load({"all"}, loaded);
  expect_rows(loaded.scope.get("w"), 0, kRows);
}

}  // namespace
}  // namespace flotilla
