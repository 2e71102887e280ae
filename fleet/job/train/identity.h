// Tells whether two runs are the same job, and what one job takes over from another.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Returns the contents of job.json: everything that makes one job differ from another. The shape of
// the cluster is no part of it.
Json job_identity(const TrainOptions& options, uint64_t data_fingerprint);

// Throws kConfiguration if the options change what a job must keep of the one in `init_from`.
void expect_same_model(const TrainOptions& options);

// Returns the summary of a job that was finished before this run. If the options give held-out
// data, the saved model is first scored on it, and summary.json is updated.
TrainSummary refresh_finished_job(const TrainOptions& options, TrainSummary summary,
                                  const std::stop_token& stop);

}  // namespace flotilla::job
