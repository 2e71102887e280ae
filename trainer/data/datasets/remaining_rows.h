// What is left of an epoch when the number of trainers changes within it. Each former trainer read
// its share in an order that anyone can repeat, so the rest is some ranges of those orders.
#pragma once

#include <atomic>
#include <vector>

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/runtime/base/share.h"

namespace flotilla {

// Returns the position from which one of the new trainers goes on. Its ranges are an equal part of
// what `resumed.former` had left of `total_rows`, and its rows count those of the former trainers
// that it succeeds. Throws if the former trainers were in different epochs.
Position take_over_from_former_trainers(const Position& resumed, Share own, int64_t total_rows);

// One trainer's ranges, as a pass goes through them. The thread that reads ahead calls
// `set_length`, while the thread that trains calls the other methods.
class RemainingRows {
 public:
  // The trainer has already used `rows_before` rows of the epoch.
  RemainingRows(std::vector<RowRange> ranges, int64_t rows_before);

  const std::vector<RowRange>& ranges() const { return ranges_; }

  // Says how many rows a range turned out to have. Call it before reading from the next.
  void set_length(size_t range, int64_t rows) { lengths_[range] = rows; }

  // Returns what is left once the trainer has used this many rows of the epoch in all.
  std::vector<RowRange> after(int64_t rows_used) const;

 private:
  std::vector<RowRange> ranges_;
  int64_t rows_before_;
  std::vector<std::atomic<int64_t>> lengths_;
};

}  // namespace flotilla
