#include "flotilla/runtime/table/sparse_table.h"

#include <map>
#include <random>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

Numbers read(const SparseTable& table, const std::vector<int64_t>& ids,
             SparseTable::Absent absent) {
  Tensor rows;
  table.read(ids, absent, rows);
  return numbers_in(rows);
}

TEST(SparseTable, HoldsAnyIdAndPagesOutEachRowOnce) {
  std::mt19937_64 random(1);
  std::map<int64_t, double> expected = {{0, 1}, {-1, 2}, {INT64_MIN, 3}, {INT64_MAX, 4}};
  for (int64_t i = 1; i < 20'000; ++i) {
    expected[static_cast<int64_t>(random())] = static_cast<double>(i);
    expected[i << 40] = static_cast<double>(-i);
  }
  SparseTable table(kFloat64, 1);
  for (const auto& [id, value] : expected) {
    table.assign({0, {Tensor::from<int64_t>({1}, {id}), Tensor::from<double>({1, 1}, {value})}});
  }
  EXPECT_EQ(table.size(), expected.size());

  std::map<int64_t, double> paged;
  for (int shard = 0; shard < kShardCount; ++shard) {
    const SparseRows page = table.page(shard, 0).rows;
    for (int64_t r = 0; r < page.ids.size(); ++r) {
      EXPECT_TRUE(
          paged.emplace(page.ids.values<int64_t>()[r], page.values.values<double>()[r]).second);
    }
  }
  EXPECT_TRUE(paged == expected);
}

TEST(SparseTable, AnAbsentRowReadsAsItWillStartAndIsNotMade) {
  SparseTable table(kFloat32, 3, {Distribution::Kind::kUniform, 1, 1}, Random(5));
  const Numbers before = read(table, {7, 8}, SparseTable::Absent::kInitialValue);
  EXPECT_THAT(before, ::testing::Each(::testing::Ge(1)));
  EXPECT_THAT(read(table, {7}, SparseTable::Absent::kZero), ElementsAre(0, 0, 0));
  EXPECT_EQ(table.size(), 0);
  std::vector<std::byte*> rows;
  table.find_for_update(std::vector<int64_t>{8, 7}, std::vector<int64_t>{1, 1}, rows);
  EXPECT_EQ(read(table, {7, 8}, SparseTable::Absent::kZero), before);
}

}  // namespace
}  // namespace flotilla
