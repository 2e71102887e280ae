// What the launcher of a local cluster has worked out, and leaves in the output folder for the
// processes that it starts.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

// The options' data must be listed, and must outlive the processes, which read the launcher's
// copies of what a pipe command printed.
void write_handoff(const TrainOptions& options, const Json& identity,
                   const proto::TrainingPlan& plan);

// The plan's schema is complete.
proto::TrainingPlan plan_from_handoff(const TrainOptions& options);
Json identity_from_handoff(const TrainOptions& options);

// Gives this process's listings the launcher's row indexes and copies.
void adopt_listings_from_handoff(const TrainOptions& options);

}  // namespace flotilla::job
