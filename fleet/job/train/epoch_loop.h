#pragma once

#include "flotilla/fleet/job/train/trainer.h"

namespace flotilla::job {

// What the trainers have settled before they train.
struct AgreedJob {
  Json identity;
  DataSchema schema;
  std::string eval_data;  // A hash of the evaluation rows. It is empty if there are none.
  bool is_held_out;
  bool is_afresh;
};

// Trains and evaluates a job's epochs on one trainer, from its last checkpoint on. Only trainer 0
// gets the summary.
std::optional<TrainSummary> run_epochs(const TrainerJob& job, AgreedJob agreed, Fleet& fleet);

}  // namespace flotilla::job
