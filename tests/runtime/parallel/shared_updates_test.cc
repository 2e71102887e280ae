// A team's threads share a block's look-ups, sums and updates, and their number changes no bit.
#include <numeric>
#include <random>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

constexpr int64_t kBatchIds = 4 * SparseTable::kLeastIdsOfAThread;

Tensor random_ids(std::mt19937& random) {
  std::vector<int64_t> ids(kBatchIds);
  for (int64_t& id : ids) id = static_cast<int64_t>(random() % (4 * kBatchIds));
  return Tensor::from({kBatchIds, 1}, ids);
}

// Returns the dense parameter, and all that the table stores in the order in which it is saved.
Numbers trained_on(int threads) {
  const FreshDefaults defaults;
  const Variable rows = layers::sparse_embedding(
      layers::data("ids", {-1, 1}, kInt64), 2,
      {.param_attr = {"table"}, .limits = {.min_count = 2, .max_rows = 1000}});
  const Variable dense = layers::create_parameter({50'001}, kFloat32, {"dense"});
  Adam().minimize(
      layers::sum({layers::mean(layers::square(rows)), layers::mean(layers::square(dense))}));
  Executor().run(default_startup_program());
  ThreadTeam team(threads);
  PreparedBlock block(default_main_program(), 0, global_scope(), {"ids"}, {}, Precision::kFull,
                      CPUPlace(), team);
  std::mt19937 random(1);
  for (int step = 0; step < 5; ++step) block.run({{"ids", random_ids(random)}});
  EXPECT_GT(global_scope().table_size("table"), 900);

  Numbers all = numbers_in(global_scope().get("dense"));
  for (int shard = 0; shard < kShardCount; ++shard) {
    const TablePage page = table_in(global_scope(), "table").page(shard, 0, /*for_training=*/true);
    for (const Tensor& part : {page.rows.ids, page.rows.values, page.usage, page.pending})
      std::ranges::copy(numbers_in(part), std::back_inserter(all));
  }
  return all;
}

TEST(SharedUpdates, GiveTheSameValuesInTheSameOrderOnAnyNumberOfThreads) {
  const Numbers alone = trained_on(1);
  for (const int threads : {2, 3}) EXPECT_TRUE(trained_on(threads) == alone) << threads;
}

TEST(SharedUpdates, SumsOfRowsAndOfTensorsAreRightOnAnyNumberOfThreads) {
  constexpr int64_t kRows = 3000;
  constexpr int64_t kWidth = 20;
  // The second term has the ids from 1,000 on, and each of its rows and the first's holds its id.
  std::array<Value, 2> sparse;
  for (const int64_t term : {0, 1}) {
    std::vector<int64_t> ids(kRows);
    std::iota(ids.begin(), ids.end(), 1000 * term);
    std::vector<float> values;
    for (const int64_t id : ids) values.insert(values.end(), kWidth, static_cast<float>(id));
    sparse[term].rows = {Tensor::from({kRows}, ids), Tensor::from({kRows, kWidth}, values),
                         Tensor::from({kRows}, std::vector<int64_t>(kRows, 1))};
  }
  Value dense;
  dense.tensor = sparse[0].rows.values;
  Numbers expected_rows;
  for (int64_t id = 0; id < kRows + 1000; ++id)
    expected_rows.insert(expected_rows.end(), kWidth,
                         static_cast<double>(id) * ((id < kRows ? 1 : 0) + (id >= 1000 ? 2 : 0)));
  Numbers tripled = numbers_in(dense.tensor);
  for (double& number : tripled) number *= 3;

  for (const int threads : {1, 3}) {
    ThreadTeam team(threads);
    ValueAdder adder(team);
    Value sum;
    adder.add({{{sparse.data(), 1}, {&sparse[1], 2}}}, sum);
    EXPECT_TRUE(numbers_in(sum.rows.values) == expected_rows) << threads;
    adder.add({{{&dense, 1}, {&dense, 2}}}, sum);
    EXPECT_TRUE(numbers_in(sum.tensor) == tripled) << threads;
  }
}

}  // namespace
}  // namespace flotilla
