// The layout of a table that counts its ids' shows and clicks.
#pragma once

#include <cstdint>

namespace flotilla {

// A table's variable has this attribute if its rows begin with the columns below, before the
// weights. They start as zeros.
inline constexpr const char* kCountsShows = "counts_shows";

// In a gradient, the first two hold the step's shows and clicks and the third the id's occurrences,
// all divided by the batch's size. They can then be averaged over threads and trainers as the
// weights' gradients are.
inline constexpr int64_t kShowsColumn = 0;
inline constexpr int64_t kClicksColumn = 1;
inline constexpr int64_t kOccurrencesColumn = 2;

// In a row, these are the sums of squared gradients: of the first weight, and of all the others.
inline constexpr int64_t kFirstSquaresColumn = 2;
inline constexpr int64_t kOtherSquaresColumn = 3;

inline constexpr int64_t kCountColumns = 4;

}  // namespace flotilla
