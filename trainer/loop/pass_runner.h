#pragma once

#include <optional>

#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla {

// Does what train_from_dataset does, and keeps the prepared program from one pass to the next. The
// passes' options may differ in all but their scope, threads, places and precision.
class PassRunner {
 public:
  explicit PassRunner(Program program) : program_(std::move(program)) {}

  PassSummary run(Dataset& dataset, const PassOptions& options);

 private:
  Program program_;
  std::optional<ParallelExecutor> executor_;
  bool repeats_rows_ = false;  // Whether the executor is for a pass that repeats rows.
};

}  // namespace flotilla
