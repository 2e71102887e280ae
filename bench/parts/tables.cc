// The sparse table, and the optimizers that update it and dense parameters.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <fstream>
#include <numeric>

#include "flotilla/flotilla.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr int64_t kWidth = 16;
constexpr int64_t kRows = 10'000'000;
constexpr int64_t kIdsAtOnce = 5000;

// Runs only the optimizer's ops, as a server does, for the parameter "w" that `declare` makes.
class Updater {
 public:
  Updater(const Optimizer& optimizer, Variable (*declare)()) {
    const Program main;
    const Program startup;
    const ProgramGuard guard(main, startup);
    optimizer.minimize(layers::mean(declare()));
    Executor(CPUPlace(), scope_).run(startup);
    BlockDesc block = global_block_of(main);
    std::erase_if(block.ops, [](const OpDesc& op) {
      return op.role == OpRole::kForward || op.role == OpRole::kBackward;
    });
    block_ = std::make_unique<PreparedBlock>(block, main, scope_, Names{gradient_name("w")}, 0);
  }

  Value& gradient() { return block_->given(0); }
  void run() { block_->run(); }
  const Scope& scope() const { return scope_; }

 private:
  Scope scope_;
  std::unique_ptr<PreparedBlock> block_;
};

Variable declare_table() {
  return layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), kWidth, {{"w"}});
}

Tensor small_numbers(int64_t rows) {
  return Tensor::from({rows, kWidth}, std::vector(rows * kWidth, 1e-3F));
}

std::unique_ptr<Updater> full_table() {
  auto updater = std::make_unique<Updater>(Adagrad(), declare_table);
  SparseRows& gradient = updater->gradient().rows;
  gradient.values = small_numbers(kIdsAtOnce);
  gradient.counts = Tensor::from({kIdsAtOnce}, std::vector<int64_t>(kIdsAtOnce, 1));
  for (int64_t first = 0; first < kRows; first += kIdsAtOnce) {
    int64_t* ids = overwrite<int64_t>(gradient.ids, {kIdsAtOnce});
    std::iota(ids, ids + kIdsAtOnce, first);
    updater->run();
  }
  return updater;
}

// Fills a table, and times use(its updater, ids), with the ids drawn evenly from all its rows.
template <typename Use>
void with_uniform_ids(benchmark::State& state, Use use) {
  const std::unique_ptr<Updater> updater = full_table();
  Tensor& ids = updater->gradient().rows.ids;
  const Random random(1);
  for (uint64_t draws = 0; state.KeepRunning();) {
    for (int64_t& id : ids.mutable_values<int64_t>())
      id = static_cast<int64_t>(random.bits(draws++) % kRows);
    use(*updater, ids);
  }
  state.SetItemsProcessed(state.iterations() * kIdsAtOnce);
}

void read_table(benchmark::State& state) {
  Tensor rows;
  with_uniform_ids(state, [&](const Updater& updater, const Tensor& ids) {
    table_in(updater.scope(), "w").read(ids.values<int64_t>(), SparseTable::Absent::kZero, rows);
  });
}
BENCHMARK(read_table)->Iterations(2000)->Unit(benchmark::kMicrosecond);

void update_table(benchmark::State& state) {
  with_uniform_ids(state, [](Updater& updater, const Tensor& /*ids*/) { updater.run(); });
}
BENCHMARK(update_table)->Iterations(2000)->Unit(benchmark::kMicrosecond);

double status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

// Measures the resident memory that a row takes beyond its id, weights and Adagrad state.
void grow_table(benchmark::State& state) {
  constexpr double kOwnBytes = sizeof(int64_t) + 2 * kWidth * sizeof(float);
  while (state.KeepRunning()) {
    malloc_trim(0);
    std::ofstream("/proc/self/clear_refs") << "5";  // The peak starts again from here.
    const double before = status_bytes("VmRSS:");
    const std::unique_ptr<Updater> updater = full_table();
    const double used = status_bytes("VmRSS:") - before;
    state.counters["spare_bytes"] = used / kRows - kOwnBytes;
    state.counters["peak_ratio"] = (status_bytes("VmHWM:") - before) / used;
  }
  state.SetItemsProcessed(kRows);
}
BENCHMARK(grow_table)->Iterations(1)->Unit(benchmark::kMillisecond);

constexpr int64_t kDenseRows = 32'768;

template <typename Kind>
void update_dense(benchmark::State& state) {
  Updater updater(Kind(),
                  [] { return layers::create_parameter({kDenseRows, kWidth}, kFloat32, {"w"}); });
  updater.gradient().tensor = small_numbers(kDenseRows);
  while (state.KeepRunning()) updater.run();
  state.SetItemsProcessed(state.iterations() * kDenseRows * kWidth);
}
BENCHMARK(update_dense<SGD>)->Unit(benchmark::kMicrosecond);
BENCHMARK(update_dense<Momentum>)->Unit(benchmark::kMicrosecond);
BENCHMARK(update_dense<Adagrad>)->Unit(benchmark::kMicrosecond);
BENCHMARK(update_dense<Adam>)->Unit(benchmark::kMicrosecond);
BENCHMARK(update_dense<Ftrl>)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace flotilla
