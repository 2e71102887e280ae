#include "flotilla/runtime/table/table_snapshot.h"

#include <future>
#include <numeric>
#include <random>
#include <set>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Pages = std::vector<TablePage>;

std::unique_ptr<SparseTable> table_with_state(const TableLimits& limits) {
  auto table = std::make_unique<SparseTable>(kFloat32, 2, Distribution(), Random(1), limits);
  table->add_state("sum", 0.5);
  return table;
}

void train_rows(SparseTable& table, const std::vector<int64_t>& ids) {
  std::vector<std::byte*> rows;
  table.find_for_update(ids, std::vector<int64_t>(ids.size(), 1), rows);
  for (std::byte* row : rows) {
    for (int i = 0; row != nullptr && i < 4; ++i) reinterpret_cast<float*>(row)[i] += 1;
  }
  table.end_step();
}

Pages take_all(TableSnapshot& snapshot) {
  Pages pages;
  for (int shard = 0; shard < kShardCount; ++shard) {
    for (TablePage& page : snapshot.take_shard(shard)) {
      if (!page.is_empty()) pages.push_back(std::move(page));
    }
  }
  snapshot.release();
  return pages;
}

// All that a shard holds, in its own order.
std::string bytes_of_shard(const SparseTable& table, int shard) {
  const TablePage page = table.page(shard, 0, /*for_training=*/true);
  std::string all;
  for (const Tensor& tensor : {page.rows.ids, page.rows.values, page.usage, page.pending}) {
    if (tensor.size() != 0)
      all.append(reinterpret_cast<const char*>(bytes_of(tensor).data()), bytes_of(tensor).size());
  }
  return all;
}

TEST(TableSnapshot, AChainGivesEachStepsStateWhateverTrainingDoesMeanwhile) {
  // The ids crowd into a few shards, so that those fill up, evict, and forget waiting ids.
  const std::vector<int> shards = {0, 1, 500, 1023};
  std::vector<int64_t> universe;
  for (int64_t id = 0; universe.size() < 400; ++id) {
    if (std::ranges::count(shards, shard_of_id(id)) != 0) universe.push_back(id);
  }
  for (uint32_t seed = 0; seed < workload(8, 4); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const TableLimits limits{.min_count = 1 + seed % 2, .max_rows = seed % 4 < 2 ? 120 : 0};
    const std::unique_ptr<SparseTable> table = table_with_state(limits);
    const std::unique_ptr<SparseTable> loaded = table_with_state(limits);
    const auto change = [&] {
      std::vector<int64_t> ids;
      std::ranges::sample(universe, std::back_inserter(ids), random() % 30, random);
      const auto choice = random() % 40;
      if (choice == 0) table->shrink({.unseen_periods = 1});
      if (choice == 1) {
        table->assign({.rows = {Tensor::from({std::ssize(ids)}, ids),
                                Tensor(kFloat32, {std::ssize(ids), 2})}});
      } else {
        train_rows(*table, ids);
      }
    };
    for (int link = 0; link < 12; ++link) {
      std::vector<std::string> expected;
      expected.reserve(shards.size());
      for (const int shard : shards) expected.push_back(bytes_of_shard(*table, shard));
      // With no room for copies, training has to wait for the writer.
      const int64_t limit = link % 3 == 0 ? 0 : TableSnapshot::kLeastCopyLimit;
      const std::shared_ptr<TableSnapshot> snapshot = table->snapshot(link != 0, limit);
      std::future<Pages> taken =
          std::async(link % 3 == 1 ? std::launch::deferred : std::launch::async,
                     [&] { return take_all(*snapshot); });
      for (int step = 0; step < 10; ++step) change();
      for (const TablePage& page : taken.get()) loaded->assign(page);
      for (size_t i = 0; i < shards.size(); ++i)
        ASSERT_TRUE(bytes_of_shard(*loaded, shards[i]) == expected[i]) << link << ", " << shards[i];
    }
  }
}

TEST(TableSnapshot, ADeltaHasOnlyTheRowsAndTheWaitingIdsThatChanged) {
  const std::unique_ptr<SparseTable> table = table_with_state({.min_count = 2});
  std::vector<int64_t> ids(4000);
  std::iota(ids.begin(), ids.end(), 0);
  train_rows(*table, ids);
  ids.resize(2000);
  train_rows(*table, ids);
  take_all(*table->snapshot(/*is_delta=*/false, TableSnapshot::kLeastCopyLimit));

  train_rows(*table, {7, 8, 9000});
  std::set<int64_t> rows;
  std::set<int64_t> waiting;
  for (const TablePage& page : take_all(*table->snapshot(true, TableSnapshot::kLeastCopyLimit))) {
    for (const int64_t id : page.rows.ids.values<int64_t>()) rows.insert(id);
    for (int64_t at = 0; at < page.pending.size(); at += PendingIds::kListColumns)
      waiting.insert(page.pending.values<int64_t>()[at]);
  }
  EXPECT_THAT(rows, ElementsAre(7, 8));
  EXPECT_THAT(waiting, ElementsAre(9000));
}

}  // namespace
}  // namespace flotilla
