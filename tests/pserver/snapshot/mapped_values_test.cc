#include "flotilla/pserver/snapshot/mapped_values.h"

#include <numeric>

#include "flotilla/pserver/checkpoint/parts.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// One table that evicts, and the versions that are published of it.
class MappedChain : public ::testing::Test {
 protected:
  static constexpr int64_t kWidth = 6;
  static constexpr auto kMapped = MappedFile::Residence::kMapped;

  MappedChain() {
    ScopeAccess::local(partition_.scope, "t")->table = table_;
    std::iota(ids_.begin(), ids_.end(), -100);
  }

  void train(size_t first, size_t count) {
    std::vector<std::byte*> rows;
    table_->find_for_update(std::span(ids_).subspan(first, count), std::vector<int64_t>(count, 1),
                            rows);
    for (std::byte* row : rows) *reinterpret_cast<float*>(row) += 0.25F;
    table_->end_step();
  }

  std::filesystem::path publish() {
    const int64_t number = std::ssize(chain_) + 1;
    const std::filesystem::path checkpoint = checkpoint_path(folder_.path(), number);
    std::filesystem::path version = kVersionNames.path(folder_.path(), number);
    for (const std::filesystem::path& path : {checkpoint, version}) make_folders(path);
    PartitionSnapshot snapshot(partition_, number > 1, {});
    chain_.emplace_back().set_number(number);
    *chain_.back().add_parts() = write_part(checkpoint, version, partition_, snapshot).weights();
    return version;
  }

  Numbers rows_in(const Scope& scope) const {
    return numbers_in(scope.get_rows("t", Tensor::from({std::ssize(ids_)}, ids_)));
  }

  TempFolder folder_;
  std::shared_ptr<SparseTable> table_ = std::make_shared<SparseTable>(
      kFloat32, kWidth, Distribution{Distribution::Kind::kUniform, -1, 2}, Random(1),
      TableLimits{.max_rows = 600});
  Partition partition_{{{"t", placed_whole({.name = "t",
                                            .kind = VarKind::kTable,
                                            .dtype = kFloat32,
                                            .shape = {kUnknownDim, kWidth}})}},
                       Scope()};
  std::vector<int64_t> ids_ = std::vector<int64_t>(1200);
  Chain chain_;
};

TEST_F(MappedChain, EachVersionHasTheRowsOfItsStepAndKeepsThem) {
  std::vector<std::pair<MappedValues, Numbers>> versions;
  versions.reserve(6);
  for (size_t round = 0; round < 6; ++round) {
    train(round * 150, 400);
    if (round == 4) table_->shrink({.min_count = 2});
    const std::filesystem::path version = publish();
    const MappedValues* earlier = versions.empty() ? nullptr : &versions.back().first;
    versions.emplace_back(MappedValues(partition_.placement, version, chain_, kMapped, earlier),
                          rows_in(partition_.scope));
    const MappedValues afresh(partition_.placement, version, chain_, kMapped, nullptr);
    EXPECT_TRUE(rows_in(afresh.scope()) == versions.back().second) << round;
  }
  ASSERT_FALSE(table_->contains(ids_.front())) << "nothing was evicted";
  std::filesystem::remove_all(folder_.path());
  for (const auto& [values, expected] : versions) EXPECT_TRUE(rows_in(values.scope()) == expected);
}

TEST_F(MappedChain, DamageToAnyLinkIsFound) {
  train(0, 300);
  publish();
  train(0, 10);
  const std::filesystem::path version = publish();
  const MappedValues whole(partition_.placement, version, chain_, kMapped, nullptr);
  const std::string first = "version-000001/part-0.flotilla";
  std::string bytes = read_file(folder_ / first);
  bytes[bytes.size() / 2] ^= 1;
  folder_.write(first, bytes + " ");
  EXPECT_FALSE(whole.is_intact());
  train(0, 10);
  const std::filesystem::path next = publish();
  EXPECT_FAILS(kBadData, "version-000001/part-0.flotilla' is damaged",
               MappedValues(partition_.placement, next, chain_, kMapped, &whole));
}

TEST_F(MappedChain, EncodedRowsAreNearTheirWeightsAndReadAlikeWhetherMappedOrLoaded) {
  train(0, 500);
  for (const auto& [encoding, error] :
       {std::pair(RowEncoding::kFloat16, 1.0 / 2048), std::pair(RowEncoding::kInt8, 1.25 / 254)}) {
    RecordWriter writer(folder_ / "small");
    ScopeValues values(partition_.scope);
    write_values({.placement = partition_.placement,
                  .contents = TableContents::kWeights,
                  .encodings = {{"t", encoding}}},
                 values, writer);
    writer.commit();
    RecordReader to_map(folder_ / "small");
    const Numbers mapped = rows_in(MappedValues(partition_.placement, to_map, kMapped).scope());
    EXPECT_THAT(mapped, Pointwise(DoubleNear(error), rows_in(partition_.scope)));
    EXPECT_TRUE(mapped != rows_in(partition_.scope));

    const Partition loaded{partition_.placement, Scope()};
    ScopeAccess::local(loaded.scope, "t")->table = std::make_shared<SparseTable>(kFloat32, kWidth);
    RecordReader to_load(folder_ / "small");
    ValueLoader(loaded).load(to_load);
    EXPECT_TRUE(rows_in(loaded.scope) == mapped);
  }
  EXPECT_FAILS(
      kBadData, "too large for float16",
      RowFormat{kFloat32, 1, RowEncoding::kFloat16}.encode(Tensor::from<float>({1, 1}, {7e4F})));
}

}  // namespace
}  // namespace flotilla
