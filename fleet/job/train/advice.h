#pragma once

#include "flotilla/fleet/job/train/plan.h"
#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Warns of options that are valid, but have no effect or do not suit the data.
void warn_of_odd_options(const TrainOptions& options, const DataSchema& schema);

// Says how the job fits its cluster, and warns of settings that have no effect in a lone process.
void advise_on_cluster(const TrainOptions& options, const TrainingPlan& plan, const Fleet& fleet);

}  // namespace flotilla::job
