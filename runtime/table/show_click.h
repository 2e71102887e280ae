// How a table counts its ids' shows and clicks.
#pragma once

#include <cstdint>

#include "flotilla/runtime/table_options.h"

namespace flotilla {

// A table's variable has this attribute if its rows begin with the counts below, before the
// weights. That lets a model read them, and a gradient carry them.
inline constexpr const char* kCountsShows = "counts_shows";

// Any other table that a CtrAccessor trains has the counts in the optimizer state of this name.
inline constexpr const char* kCountsState = "show_click";

// The counts start as zeros. The third is the score that the row has gained since it was last
// marked as saved.
inline constexpr int64_t kShowsColumn = 0;
inline constexpr int64_t kClicksColumn = 1;
inline constexpr int64_t kNewScoreColumn = 2;
inline constexpr int64_t kCountColumns = 3;

// In a gradient, the first two hold the step's shows and clicks and the third the id's occurrences,
// all divided by the batch's size. They can then be averaged over threads and trainers as the
// weights' gradients are.
inline constexpr int64_t kOccurrencesColumn = 2;

// Returns whether the filter keeps a row. `counts` is null if the table has none.
template <typename T>
bool filter_keeps(const RowFilter& filter, int64_t idle_periods, const T* counts) {
  if (idle_periods >= filter.unseen_periods.value_or(INT64_MAX)) return false;
  return counts == nullptr ||
         (filter.score.of(counts[kShowsColumn], counts[kClicksColumn]) >= filter.min_score &&
          counts[kNewScoreColumn] >= filter.min_new_score);
}

}  // namespace flotilla
