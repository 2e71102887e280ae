#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "flotilla/runtime/executor.h"

namespace flotilla {

class ParallelExecutor;

struct ParallelExecutorOptions {
  // The program to run. If it is unset, the default main program is run.
  std::optional<Program> main_program = {};
  // Another executor whose scope this one takes, as a test program takes that of its training.
  const ParallelExecutor* share_vars_from = nullptr;
  // Where the parameters are. If it is unset, each run uses the global scope of that moment.
  std::optional<Scope> scope = {};
  // The number of threads. 0 stands for the environment's CPU_NUM, or for 1 if that is unset.
  int num_places = 0;
  Precision precision = Precision::kFull;
  // Where each thread computes, such as {CUDAPlace()}. Give this instead of num_places.
  std::vector<Place> places = {};
};

// Runs one program on several threads, each with a piece of the batch. The threads' gradients and
// fetches are merged, and the parameters are then updated, or the gradients sent, once. A step
// gives what an Executor gives for the whole batch, up to rounding. So if a result is neither a
// mean nor a sum over the examples, nor has a row for each, then one thread takes the whole batch.
//
// Run the startup program with an Executor first. A ParallelExecutor owns its threads. Call it from
// one thread at a time.
class ParallelExecutor {
 public:
  explicit ParallelExecutor(const ParallelExecutorOptions& options = {});
  ParallelExecutor(ParallelExecutor&&) noexcept;
  ParallelExecutor& operator=(ParallelExecutor&&) noexcept;
  ~ParallelExecutor();

  // Returns the number of places, which is also the number of threads.
  int device_count() const;
  Scope scope() const;

  // Runs one step, with the examples split evenly among the places. A place that gets no example
  // stays idle.
  std::vector<Tensor> run(const std::vector<Variable>& fetch_list, const Feed& feed = {});

  // Does the same, and says what the next step's feed will be. A trainer can then read that step's
  // values while this one computes.
  std::vector<Tensor> run(const std::vector<Variable>& fetch_list, const Feed& feed,
                          const Feed& next_feed);

  // Runs one step with one feed for each place. The feeds may differ in size.
  std::vector<Tensor> run(const std::vector<Variable>& fetch_list, const std::vector<Feed>& feeds);

  // Runs one step with one feed for each place, and leaves the fetches apart: result[i][p] is fetch
  // i as place p computed it.
  std::vector<std::vector<Tensor>> run_unmerged(const std::vector<Variable>& fetch_list,
                                                const std::vector<Feed>& feeds);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace flotilla
