#include <benchmark/benchmark.h>

#include <chrono>
#include <numeric>
#include <random>

#include "flotilla/bench/parts/clicks.h"
#include "flotilla/flotilla.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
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

// Trains ctr-light on one thread, with this many rows in the table.
class Stepper {
 public:
  Stepper(int64_t table_rows, size_t steps) {
    constexpr int64_t kSlots = 26;
    const int64_t rows_per_slot = table_rows / kSlots;
    const Clicks& clicks = Clicks::shared();
    const Program startup;
    const ProgramGuard guard(main_, startup);
    const ModelOptions options{.name = "dnn", .hidden = {64}, .min_count = 1};
    const ReadyModel model = build_model(clicks.schema, options);
    Adagrad({.learning_rate = 0.02})
        .minimize(
            layers::mean(layers::sigmoid_cross_entropy_with_logits(model.logits, model.label)));
    executor_.run(startup);

    std::vector<int64_t> ids(rows_per_slot);
    std::vector<std::byte*> rows;
    SparseTable& table = table_in(executor_.scope(), "embedding");
    for (int64_t slot = 0; slot < kSlots; ++slot) {
      std::iota(ids.begin(), ids.end(), slot * rows_per_slot);
      table.find_for_update(ids, std::vector<int64_t>(ids.size(), 1), rows);
    }
    QueueDataset dataset(clicks.schema, {.files = clicks.files, .batch_size = kBatchSize});
    while (batches_.size() < steps)
      dataset.for_each_batch([&](const Batch& batch) { batches_.push_back(batch.feed); });
    redraw_ids(batches_, rows_per_slot);
  }

  double seconds_for(size_t steps) {
    const auto start = std::chrono::steady_clock::now();
    for (size_t step = 0; step < steps; ++step) executor_.run(main_, batches_[next_++]);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  Program main_;
  Executor executor_{CPUPlace(), Scope()};
  std::vector<Feed> batches_;
  size_t next_ = 0;
};

// The two take turns, since a machine's speed drifts. Each turn first warms the cache, untimed.
void step(benchmark::State& state) {
  constexpr size_t kWarming = 50;
  constexpr size_t kTimed = 100;
  const size_t steps = state.max_iterations * (kWarming + kTimed);
  std::array steppers = {Stepper(1'000'000, steps), Stepper(10'000'000, steps)};
  std::array<double, 2> seconds = {};
  while (state.KeepRunning()) {
    for (size_t i = 0; i < steppers.size(); ++i) {
      steppers[i].seconds_for(kWarming);
      seconds[i] += steppers[i].seconds_for(kTimed);
    }
  }
  state.counters["tenfold_ratio"] = seconds[1] / seconds[0];
  state.SetItemsProcessed(static_cast<int64_t>(2 * steps) * kBatchSize);
}
BENCHMARK(step)->Iterations(8)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace flotilla
