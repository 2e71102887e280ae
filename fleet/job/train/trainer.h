#pragma once

#include "flotilla/fleet/job/train/plan.h"
#include "flotilla/fleet/job/tuning/recipe.h"

namespace flotilla::job {

// What a trainer has when it joins its job.
struct TrainerJob {
  // Calls the control's `on_ready`. Of the slices of a lone process, only the first does so.
  void say_ready(const Fleet& fleet) const;

  const TrainOptions& options;  // Their data must be listed.
  const TrainControl& control;
  const TrainingPlan& plan;
  const DataSchema& draft;  // It is complete if a launcher has handed it over.
  const TrainingModel& model;
  const OutputFolder& output;  // Trainer 0, or its launcher, has claimed it.
};

// Does one trainer's part of a job, between init_worker and stop_worker. Trainer 0 also fills the
// output folder, and is the only one that gets the summary.
std::optional<TrainSummary> run_trainer(const TrainerJob& job, Fleet& fleet);

}  // namespace flotilla::job
