#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/place.h"
#include "flotilla/trainer/data/dataset.h"

namespace flotilla {

// How far one trainer is in a pass.
struct PassProgress {
  int64_t rows = 0;     // It includes any rows that `seek` left out.
  double loss_sum = 0;  // The first fetch, if it is one number, added up over the examples.
};

// What a `fetch_handler` is told after each batch.
struct PassStep {
  const Batch& batch;
  const std::vector<Tensor>& fetched;
  // On trainer 0 it has every trainer's progress, with the others' a step or so old. On another
  // trainer it has only that trainer's own.
  const std::vector<PassProgress>& progress;
};

struct PassOptions {
  // The threads' results are merged as by ParallelExecutor.
  std::vector<Variable> fetch_list = {};
  std::vector<std::string> fetch_info = {};  // If given, a name for each fetch, to be logged under.
  int64_t print_period = 100;                // In batches.
  std::function<void(const PassStep&)> fetch_handler = {};  // Called after every batch.
  std::optional<Scope> scope = {};                          // The global one by default.
  int thread = 0;  // Threads that share each batch. 0 stands for CPU_NUM, or 1 if that is unset.
  bool barrier = true;  // Turn it off for a pass that not every trainer makes.
  double loss_sum = 0;  // The loss sum of the rows that `seek` leaves out, to count on from.
  Precision precision = Precision::kFull;
  std::vector<Place> places = {};  // Instead of `thread`, such as {CUDAPlace()}.

  // Says that an earlier pass has trained on these rows, so tables do not count their ids again.
  bool repeats_rows = false;
  // Adds inputs that the dataset does not give to a copy of each batch, before it is run.
  std::function<void(Batch&)> complete_batch = {};
};

// Runs the program on each batch of one pass. On a trainer it then waits for the others. The
// dataset keeps the prepared program, with its scope and its threads, for the next pass.
PassSummary train_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options = {});

// The same with the program's clone for testing, so it changes no parameter and makes no row.
PassSummary infer_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options = {});

}  // namespace flotilla
