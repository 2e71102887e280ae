#pragma once

#include "flotilla/deploy/cli/train/train_options.h"

namespace flotilla {

// Of options that are valid, but have no effect or do not suit the data.
void warn_of_odd_options(const TrainOptions& options, const DataSchema& schema);

}  // namespace flotilla
