#pragma once

#include <optional>

#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla {

// Makes the passes of train_from_dataset or infer_from_dataset. A dataset owns one for each, so
// that the program is prepared once for all of its epochs.
class PassRunner {
 public:
  // Returns the dataset's runner for this program, and first makes it if the last was for another.
  static PassRunner& of(Dataset& dataset, const Program& program, bool is_inference,
                        const PassOptions& options);

  PassSummary run(Dataset& dataset, const PassOptions& options);

 private:
  // All that the prepared program depends on.
  struct Setup {
    bool operator==(const Setup&) const = default;

    Program program;
    uint64_t revision;
    Scope scope;
    int threads;
    std::optional<std::string> cpu_num;
    std::vector<Place> places;
    Precision precision;
    bool repeats_rows;
  };

  PassRunner(Setup setup, const Program& to_run);

  Setup setup_;
  Program program_;
  ParallelExecutor executor_;
};

}  // namespace flotilla
