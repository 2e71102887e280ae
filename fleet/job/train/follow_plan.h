// How a job that follows a folder begins. Its columns and their scaling are fixed by the files that
// are there at its first start, and are stored, since those files may be gone at the next.
#pragma once

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/train/plan.h"

namespace flotilla::job {

// What follow.json says of a job, besides its plan.
struct FollowedRun {
  // Throws kBadData if the folder has no such job.
  explicit FollowedRun(const OutputFolder& output);

  // Returns whether the folder's checkpoints are another job's, which this one is to replace.
  bool replaces_checkpoints_in(const OutputFolder& output) const;

  uint64_t run;        // It is drawn when the job first starts.
  std::string inputs;  // What its checkpoints are labelled with.
};

// Returns the plan, whose schema is complete. A new job waits for its first file. Throws
// kConfiguration if the output folder holds another job that is not to be overwritten.
TrainingPlan plan_to_follow(const TrainOptions& options, int trainers);

// Returns some files of the followed folder, by their names in it, ready to be read.
DataFiles followed_files(const TrainOptions& options, const std::vector<std::string>& names);

}  // namespace flotilla::job
