// How a job that continues another takes up what has changed in the data.
#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Returns the earlier job's schema with the new data's columns. A new column, a new cross and a
// number that has moved far from its scaling become inputs of a new generation. A column that is
// gone is marked as retired. It reads the first rows of the options' data, which must be listed.
DataSchema draft_next_day(const DataSchema& earlier, const TrainOptions& options);

}  // namespace flotilla::job
