#pragma once

#include "flotilla/fleet/job/output/output_writer.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/train/job_data.h"
#include "flotilla/fleet/job/train/trainer.h"

namespace flotilla::job {

// The model under training as users will get it: calibrated, and with predictions for outputs.
class ScoringModel {
 public:
  // The schema is the complete one. All that `job` refers to must outlive this object.
  ScoringModel(const TrainerJob& job, const DataSchema& schema, Fleet& fleet);

  // Scores the evaluation data, and calls `on_step` after each batch. Every trainer must call it.
  // With `is_constant`, every prediction is the base rate.
  Evaluation evaluate(JobData& data, bool is_constant, const std::function<void()>& on_step);

  // The result must not outlive this object.
  OutputWriter::Model for_writer();

 private:
  struct Output {
    DataSchema schema;
    Variable prediction;
  };

  const Output& output_for(bool is_constant) const { return is_constant ? constant_ : learnt_; }
  Output add_output(const DataSchema& schema) const;

  const TrainOptions& options_;
  const ReadyModel& network_;
  Fleet& fleet_;
  Output learnt_;
  Output constant_;
  bool has_logged_negative_rate_ = false;
};

}  // namespace flotilla::job
