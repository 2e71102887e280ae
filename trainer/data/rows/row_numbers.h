#pragma once

#include <functional>

#include "flotilla/trainer/data/rows/row_index.h"

namespace flotilla {

// Returns a reader of the rows of some runs, in the order of the runs.
using OpenRuns = std::function<std::unique_ptr<RawRows>(const std::vector<RowRun>&)>;

// Goes through the numbers of some runs' rows, which is far faster than reading the rows.
class RowNumbers {
 public:
  explicit RowNumbers(std::vector<RowRun> runs) : runs_(std::move(runs)) {}

  std::optional<int64_t> next() {
    while (run_.first == run_.end) {
      if (next_run_ == runs_.size()) return std::nullopt;
      run_ = runs_[next_run_++];
    }
    return run_.first++;
  }

  // Returns the rows that `next` has not come to.
  std::vector<RowRun> rest() const {
    std::vector<RowRun> runs(runs_.begin() + static_cast<ptrdiff_t>(next_run_), runs_.end());
    if (run_.first != run_.end) runs.insert(runs.begin(), run_);
    return runs;
  }

 private:
  RowRun run_ = {0, 0};  // What is left of the run before the next.
  std::vector<RowRun> runs_;
  size_t next_run_ = 0;
};

}  // namespace flotilla
