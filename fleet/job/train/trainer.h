#pragma once

#include "flotilla/fleet/train.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla::job {

// Does one trainer's part of a job, between init_worker and stop_worker. Trainer 0 also fills the
// output folder, and is the only one that gets the summary. The options' data must be listed. The
// schema is a draft, unless a launcher has handed it over.
std::optional<TrainSummary> run_trainer(const TrainOptions& options, const TrainControl& control,
                                        const DataSchema& schema, const ReadyModel& model,
                                        Fleet& fleet);

}  // namespace flotilla::job
