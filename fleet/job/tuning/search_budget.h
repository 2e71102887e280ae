// Says how much a search may try. It goes by estimates of the work and never by a clock, so that
// the result is the same on a slow machine as on a fast one.
#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// The work of all of a search's trials together, in seconds of one core.
inline constexpr double kSearchSeconds = 20;

// Estimates the seconds that one core takes to train on one row.
double seconds_per_row(const ModelOptions& model, const DataSchema& schema);

// Returns the most rows on which a search for this model is still cheap.
int64_t most_rows_to_search(const TrainOptions& options, const DataSchema& schema);

struct FoldCounts {
  int count;
  int tested;
};

// Few rows are all held out in turn. Of many, one part is enough.
FoldCounts fold_counts_for(const TrainOptions& options, int64_t rows);

}  // namespace flotilla::job
