#include <benchmark/benchmark.h>

#include <numeric>
#include <random>

#include "flotilla/bench/parts/clicks.h"
#include "flotilla/flotilla.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/tensor_access.h"
#include "flotilla/runtime/value.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla {
namespace {

// The ceiling of a deep model: nothing but products of its size, on both cores.
void multiply(benchmark::State& state, Precision precision) {
  constexpr int64_t kWidth = 400;
  const Tensor factor = Tensor::from({kBatchSize, kWidth}, std::vector(kBatchSize * kWidth, 0.3F));
  Tensor out;
  while (state.KeepRunning()) {
    CpuDevice::product(precision, kBatchSize, kWidth, kWidth, {data<float>(factor)},
                       {data<float>(factor)}, overwrite<float>(out, factor.shape()));
  }
  state.SetItemsProcessed(state.iterations() * 2 * kBatchSize * kWidth * kWidth);
}
BENCHMARK_CAPTURE(multiply, f32, Precision::kFull)->Threads(2)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(multiply, bf16, Precision::kBfloat16)->Threads(2)->UseRealTime();

// Gives each slot an equal part of the table's rows, and draws its ids by Zipf's law.
void redraw_ids(std::vector<Feed>& batches, int64_t rows_per_slot) {
  std::mt19937_64 random(1);
  std::discrete_distribution<int64_t> zipf(rows_per_slot, 0.5, 0.5 + rows_per_slot,
                                           [](double rank) { return std::pow(rank, -1.1); });
  for (Feed& batch : batches) {
    int64_t first = 0;
    for (auto& [name, tensor] : batch) {
      if (tensor.dtype() != kInt64) continue;
      for (int64_t& id : tensor.mutable_values<int64_t>()) id = first + zipf(random);
      first += rows_per_slot;
    }
  }
}

// A step of ctr-light on one thread, with this many rows in the table.
void step(benchmark::State& state) {
  constexpr int64_t kSlots = 26;
  const int64_t rows_per_slot = state.range(0) / kSlots;
  const Clicks& clicks = Clicks::shared();
  const Program main;
  const Program startup;
  const ProgramGuard guard(main, startup);
  const ModelOptions options{.name = "dnn", .hidden = {64}, .min_count = 1};
  Adagrad({.learning_rate = 0.02}).minimize(build_model(clicks.schema, options).loss);
  Executor executor{CPUPlace(), Scope()};
  executor.run(startup);

  std::vector<int64_t> ids(rows_per_slot);
  std::vector<std::byte*> rows;
  for (int64_t slot = 0; slot < kSlots; ++slot) {
    std::iota(ids.begin(), ids.end(), slot * rows_per_slot);
    table_in(executor.scope(), "embedding").visit(ids, std::vector<int64_t>(ids.size(), 1), rows);
  }
  std::vector<Feed> batches;
  QueueDataset dataset(clicks.schema, {.files = clicks.files, .batch_size = kBatchSize});
  while (std::cmp_less(batches.size(), state.max_iterations))
    dataset.for_each_batch([&](const Batch& batch) { batches.push_back(batch.feed); });
  redraw_ids(batches, rows_per_slot);
  for (auto batch = batches.begin(); state.KeepRunning();) executor.run(main, *batch++);
  state.SetItemsProcessed(state.iterations() * kBatchSize);
}
BENCHMARK(step)->Arg(1'000'000)->Arg(10'000'000)->Iterations(600)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace flotilla
