// Decides how a run begins, from what its output folder holds. Nothing here changes the folder.
#pragma once

#include "flotilla/fleet/job/output/output_folder.h"

namespace flotilla::job {

enum class StartingPoint {
  kFinished,  // The folder holds this very job, whole, so nothing is trained.
  kResume,    // From the newest checkpoint, or from the beginning if there is none.
  kAfresh,    // From the beginning. The folder's checkpoints go once the run has saved one.
};

// A job's fingerprint of its data covers URLs and the pipe command's text, which change whenever a
// signature or a token in them is renewed. Returns the identity with the fingerprint that the
// folder already has for the same contents, if it has one, so that the run counts as the same job.
Json with_known_fingerprint(const OutputFolder& output, Json job);

// `job` is the run's identity. Throws kConfiguration if the folder holds another job's work that is
// not to be overwritten.
StartingPoint starting_point_for(const OutputFolder& output, const Json& job, bool overwrite);

// Throws kConfiguration, and names the differences, unless `old` is the identity of the same job.
void expect_same_job(const OutputFolder& output, const Json& old, const Json& job);

// Only throws as `starting_point_for` would without `overwrite`. It ignores the job's plan.
void refuse_other_job(const OutputFolder& output, const Json& job);

// Returns the identity of the folder's newest checkpoint, or else that of its finished job. It is
// not an object if there is neither.
Json newest_job_in(const OutputFolder& output);

// Returns what a job's checkpoints are labelled with. It is the part of the identity that every
// release has, and that may not change from one run to the next.
std::string checkpoint_inputs(Json job);

// Returns whether `old`, which is from a job.json, trains as `job` does for as far as both go.
bool is_same_training(const Json& old, const Json& job);

}  // namespace flotilla::job
