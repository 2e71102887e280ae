#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "flotilla/runtime/executor.h"

namespace flotilla {

class ParallelExecutor;

struct ParallelExecutorOptions {
  std::optional<Program> main_program = {};           // The default one by default.
  const ParallelExecutor* share_vars_from = nullptr;  // Take its scope, as for a test program.
  std::optional<Scope> scope = {};                    // The global one by default.
  int num_places = 0;  // The number of threads. 0 stands for CPU_NUM, or 1 if that is unset.
  Precision precision = Precision::kFull;
  // Instead of num_places: where each thread computes, such as {CUDAPlace()}.
  std::vector<Place> places = {};
};

// Runs one program on several threads, each with a piece of the batch. Their gradients are averaged
// by their numbers of examples, and the parameters are updated, or sent, once. So if the loss is a
// mean over examples, a step is what an Executor makes of the whole batch, to rounding.
//
// Run the startup program with an Executor. Use a ParallelExecutor from one thread at a time.
class ParallelExecutor {
 public:
  explicit ParallelExecutor(const ParallelExecutorOptions& options = {});
  ParallelExecutor(ParallelExecutor&&) noexcept;
  ParallelExecutor& operator=(ParallelExecutor&&) noexcept;
  ~ParallelExecutor();

  int device_count() const;
  Scope scope() const;

  // Splits the examples evenly; places that get none rest. A fetch with a row for each example is
  // joined. Any other is averaged by examples, which suits a mean but not a sum.
  std::vector<Tensor> run(const std::vector<Variable>& fetch_list, const Feed& feed = {});

  // The same with one feed for each place, of any sizes.
  std::vector<Tensor> run(const std::vector<Variable>& fetch_list, const std::vector<Feed>& feeds);

  // The same, but result[i][p] is fetch i as place p computed it.
  std::vector<std::vector<Tensor>> run_unmerged(const std::vector<Variable>& fetch_list,
                                                const std::vector<Feed>& feeds);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace flotilla
