#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(Tensor, WritingOneCopyLeavesTheOthers) {
  const Tensor original = Tensor::from<float>({2}, {1, 2});
  Tensor copy = original;
  copy.mutable_values<float>()[0] = 5;
  EXPECT_THAT(numbers_in(original), ElementsAre(1, 2));
  EXPECT_THAT(numbers_in(copy), ElementsAre(5, 2));
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  EXPECT_FAILS(kInvalidArgument, "[2, 2]", Tensor::from<float>({2, 2}, {1, 2, 3}));
  EXPECT_FAILS(kInvalidArgument, "-2", Tensor(kFloat32, {-2}));
  EXPECT_FAILS(kInvalidArgument, "elements",
               Tensor(kFloat32, {int64_t{1} << 40, int64_t{1} << 40}));
  EXPECT_FAILS(kInvalidArgument, "float32", Tensor(kFloat32, {1}).to_vector<double>());
  EXPECT_FAILS(kInvalidArgument, "[2]", Tensor(kFloat32, {2}).item());
}

TEST(Tensor, OffsetsMustCoverItsRowsInOrder) {
  Tensor ids(kInt64, {3, 1});
  for (const std::vector<int64_t>& bad :
       {std::vector<int64_t>{1, 3}, {0, 2}, {0, 4, 3}, {0, -1, 3}}) {
    EXPECT_FAILS(kInvalidArgument, "offsets", ids.set_offsets(bad));
  }
  ids.set_offsets({0, 0, 3, 3});
  EXPECT_THAT(ids.offsets(), ElementsAre(0, 0, 3, 3));
}

TEST(Scope, AChildSeesItsAncestorsAndKeepsItsOwnVariables) {
  Scope child;
  {
    Scope parent;
    parent.set("shared", Tensor::from<double>({1}, {1}));
    child = parent.new_scope();
    child.set("own", Tensor::from<double>({1}, {2}));
    EXPECT_FALSE(parent.has("own"));
  }
  EXPECT_EQ(child.get("shared").item(), 1);
  child.set("shared", Tensor::from<double>({1}, {3}));
  EXPECT_EQ(child.get("shared").item(), 3);
  child.erase("shared");
  EXPECT_EQ(child.get("shared").item(), 1);
  EXPECT_FAILS(kInvalidArgument, "no tensor named 'other'", child.get("other"));
}

}  // namespace
}  // namespace flotilla
