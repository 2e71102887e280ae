// In async modes, a model may be saved while other trainers change the tables.
#include "flotilla/runtime/base/hash.h"
#include "flotilla/tests/support/process.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"
#include "flotilla/trainer/inference_model.h"

namespace flotilla {
namespace {

std::vector<int64_t> ids_of_one_shard(size_t count) {
  std::vector<int64_t> ids;
  for (int64_t id = 1; ids.size() < count; ++id) {
    if (shard_of_id(id) == 0) ids.push_back(id);
  }
  return ids;
}

// Each step brings new ids and evicts the oldest, so the table always holds one unbroken run of
// them. The rows are so wide that the run fills two pages.
TEST(SavingWhileTraining, SkipsNoRowThoughOthersAreEvicted) {
  constexpr int64_t kWidth = 4096;
  constexpr int64_t kIdsPerStep = 32;
  const std::vector<int64_t> ids = ids_of_one_shard(workload(200, 40) * kIdsPerStep);
  const TempFolder folder;
  std::atomic<bool> is_full = false;
  std::atomic<bool> has_finished = false;
  int saves = 0;
  ThreadCluster(1, 2).run([&](Fleet& fleet) {
    const Variable input = layers::data("ids", {-1, 1}, kInt64);
    const Variable rows = layers::sparse_embedding(
        input, kWidth, {.param_attr = {"table"}, .limits = {.max_rows = 10 * kIdsPerStep}});
    fleet.distributed_optimizer(SGD(), {.mode = Mode::kAsync}).minimize(layers::mean(rows));
    if (!serve_or_join(fleet)) return;
    if (fleet.is_first_worker()) {
      wait_until("a full table", [&] { return is_full.load(); });
      do {
        fleet.save_inference_model(folder / std::to_string(saves++), {input}, {rows});
      } while (!has_finished && saves < 20);
    } else {
      for (auto first = ids.begin(); first != ids.end(); first += kIdsPerStep) {
        const std::vector<int64_t> batch(first, first + kIdsPerStep);
        Executor().run(fleet.main_program(), {{"ids", Tensor::from({kIdsPerStep, 1}, batch)}});
        is_full = first - ids.begin() > 10 * kIdsPerStep;
      }
      has_finished = true;
    }
    fleet.stop_worker();
  });

  while (saves-- > 0) {
    const Scope saved = load_inference_model(folder / std::to_string(saves)).scope;
    int runs = 0;
    bool had_row = false;
    for (const int64_t id : ids) {
      const Tensor row = saved.get_rows("table", Tensor::from<int64_t>({1}, {id}));
      const bool has_row = row.values<float>()[0] != 0;
      runs += has_row && !had_row ? 1 : 0;
      had_row = has_row;
    }
    EXPECT_LE(runs, 1) << "in save " << saves;
  }
}

}  // namespace
}  // namespace flotilla
