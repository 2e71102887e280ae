// Settles what every process of a job must know before it builds its programs: the model's inputs,
// the recipe, and on small data the number of epochs. One process does it for all.
#pragma once

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

using proto::TrainingPlan;

// The options' data must be listed, and the caller must hold the output folder. A search's result
// is kept there, for restarts. Throws before any search if the folder holds another job.
TrainingPlan make_plan(const TrainOptions& options, int trainers);

// Adds what decides the slices, replicas and threads of this start. It takes the folder's newest
// checkpoint for the one that the job resumes.
void add_cluster(const TrainOptions& options, int trainers, TrainingPlan& plan);

// Returns the plan of a job that makes no search, for a draft of its schema.
TrainingPlan usual_plan(const TrainOptions& options, const DataSchema& draft);

// Returns the options as the plan's job has them. For a job that an early release began, they have
// that release's defaults.
TrainOptions options_under(const TrainingPlan& plan, TrainOptions options);

// How long a job trains.
struct Schedule {
  bool watches() const { return holdout != 0; }

  int64_t epochs = 1;  // Under the watch, it is a limit.
  double holdout = 0;  // The share of the rows that is watched, and not trained on.
  int patience = 1;    // How many epochs in a row may fail to improve on the best.
};

// `rows` counts the rows of all trainers.
Schedule schedule_for(const TrainOptions& options, const TrainingPlan& plan, int64_t rows);

// Returns the slices of the job's strategy. A job that resumes on another number of trainers keeps
// the number that it had as its slices, and so its results.
int slices_for(const TrainOptions& options, const TrainingPlan& plan, bool has_servers);

// Returns the `threads` with which this process runs slices. Their number changes the rounding, so
// it is the plan's, whichever trainer runs a slice.
int slice_threads_for(const TrainOptions& options, const TrainingPlan& plan);

// Throws kConfiguration if this process was given another number than the one that made the plan.
void expect_same_replicas(const TrainOptions& options, const TrainingPlan& plan);

}  // namespace flotilla::job
