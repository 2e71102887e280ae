#include <numeric>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Ids = std::vector<int64_t>;

Ids ids_from(int64_t first, size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

// Every row starts as 1.
class Table : public SparseTable {
 public:
  explicit Table(const TableLimits& limits = {})
      : SparseTable(kFloat64, 1, {Distribution::Kind::kUniform, 1, 0}, Random(3), limits) {}

  void step(const Ids& ids, int64_t sightings = 1) {
    std::vector<std::byte*> rows;
    find_for_update(ids, Ids(ids.size(), sightings), rows);
    end_step();
  }

  Numbers rows(const Ids& ids, Absent absent = Absent::kZero) const {
    Tensor found;
    read(ids, absent, found);
    return numbers_in(found);
  }

  int64_t pending() const {
    int64_t count = 0;
    for (int shard = 0; shard < kShardCount; ++shard)
      count += page(shard, 0, true).pending.shape()[0];
    return count;
  }
};

TEST(TableLimits, AnIdIsAdmittedAtItsNthSightingAndIsZeroUntilThen) {
  Table table({.min_count = 3});
  table.step({1, 2});
  table.step({1});
  EXPECT_THAT(table.rows({1, 2}, Table::Absent::kInitialValue), ElementsAre(0, 0));
  table.step({1, 2});
  table.step({3}, 3);
  EXPECT_THAT(table.rows({1, 2, 3}), ElementsAre(1, 0, 1));
  EXPECT_EQ(table.size(), 2);
}

TEST(TableLimits, EachSightingHasTheSameChance) {
  const Ids ids = ids_from(0, 20'000);
  Table one_by_one({.probability = 0.1});
  one_by_one.step(ids);
  EXPECT_NEAR(one_by_one.size(), 2000, 150);
  one_by_one.step(ids);
  EXPECT_NEAR(one_by_one.size(), 3800, 200);
  Table at_once({.probability = 0.1});
  at_once.step(ids, 2);
  EXPECT_NEAR(at_once.size(), 3800, 200);
}

TEST(TableLimits, TheCapDropsTheRowsTrainedLongestAgo) {
  Table table({.max_rows = 30'000});
  for (int64_t step = 1; step <= 100; ++step) {
    Ids ids = ids_from(step * 1000, 1000);
    ids.push_back(7);
    table.step(ids);
    ASSERT_LE(table.size(), 30'000);
  }
  EXPECT_GT(table.size(), 28'000);
  EXPECT_THAT(table.rows({7}), ElementsAre(1));
  EXPECT_THAT(table.rows(ids_from(96'000, 5000)), ::testing::Each(1));
  EXPECT_THAT(table.rows(ids_from(1000, 5000)), ::testing::Each(0));
}

TEST(TableLimits, ASmallCapIsReachedBeforeAnyRowGoes) {
  for (const int64_t cap : {1, 10, 300, 5000}) {
    Table table({.max_rows = cap});
    table.step(ids_from(1, cap));
    EXPECT_EQ(table.size(), cap);
    table.step({-1});
    EXPECT_EQ(table.size(), cap - cap / 16);
    EXPECT_THAT(table.rows({-1}), ElementsAre(1));
  }
}

TEST(TableLimits, WaitingIdsAreBoundedAndRegularOnesStillGetIn) {
  Table table({.min_count = 50, .max_rows = 10'000});
  for (int64_t step = 1; step <= 50; ++step) {
    Ids ids = ids_from(step * 10'000, 10'000);
    ids.push_back(7);
    table.step(ids);
  }
  EXPECT_LT(table.pending(), 50'000);
  EXPECT_THAT(table.rows({7}), ElementsAre(1));
  EXPECT_EQ(table.size(), 1);
}

// Checkpoints store these tensors, so the order of their columns is part of the file format.
TEST(TableLimits, APageKeepsUsageAndWaitingIdsInTheirStoredColumns) {
  Table table({.min_count = 5});
  table.step({});
  table.step({});
  table.step({7}, 6);
  table.step({8}, 3);
  table.shrink({});
  Table copy({.min_count = 5});
  for (const int64_t id : {7, 8}) copy.assign(table.page(shard_of_id(id), 0, true));
  for (const Table* each : {&table, &copy}) {
    EXPECT_THAT(numbers_in(each->page(shard_of_id(7), 0, true).usage), ElementsAre(2, 6, 1));
    EXPECT_THAT(numbers_in(each->page(shard_of_id(8), 0, true).pending), ElementsAre(8, 3, 0));
  }
}

TEST(TableLimits, ShrinkDropsByAgeOrByCount) {
  Table table;
  table.step({1, 2, 3});
  table.shrink({.unseen_periods = 2});
  table.step({2, 3});
  table.shrink({.unseen_periods = 2});
  EXPECT_EQ(table.size(), 3);
  table.step({3});
  table.shrink({.unseen_periods = 2});
  EXPECT_THAT(table.rows({1, 2, 3}), ElementsAre(0, 1, 1));
  table.shrink({.min_count = 3});
  EXPECT_THAT(table.rows({1, 2, 3}), ElementsAre(0, 0, 1));
  EXPECT_FAILS(kInvalidArgument, "unseen_periods is 0", table.shrink({.unseen_periods = 0}));
}

}  // namespace
}  // namespace flotilla
