#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Warns of options that are valid, but have no effect or do not suit the data.
void warn_of_odd_options(const TrainOptions& options, const DataSchema& schema);

// Warns of settings that have no effect in a lone process.
void warn_of_options_that_need_servers(const TrainOptions& options);

}  // namespace flotilla::job
