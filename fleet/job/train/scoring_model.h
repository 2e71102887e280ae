#pragma once

#include "flotilla/fleet/job/output/output_writer.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/train/job_data.h"
#include "flotilla/fleet/job/train/trainer.h"
#include "flotilla/proto/model.pb.h"

namespace flotilla::job {

// The model under training as users will get it: calibrated, and with predictions for outputs.
class ScoringModel {
 public:
  // The schema is the complete one. All that `job` refers to must outlive this object.
  ScoringModel(const TrainerJob& job, const DataSchema& schema, Fleet& fleet);

  // Sets the offsets that give the trained model the mean prediction of the search's models. Their
  // own offsets would be off by the luck of its last steps. Every trainer must call it.
  void set_offsets(proto::EpochRecord& record);

  // Scores the evaluation data, and calls `on_step` after each batch. Every trainer must call it.
  // The epoch's record says how the model is calibrated.
  Evaluation evaluate(JobData& data, const proto::EpochRecord& record,
                      const std::function<void()>& on_step);

  // Returns the manifest of the model as it is published while training goes on.
  proto::ModelRecord::Manifest manifest() const;

  // The result must not outlive this object.
  OutputWriter::Model for_writer();

 private:
  struct Output {
    DataSchema schema;
    Variable prediction;
  };

  const Output& output_for(const proto::EpochRecord& record);
  Output add_output(const DataSchema& schema) const;

  const TrainOptions& options_;
  const ReadyModel& network_;
  const proto::Search& search_;
  Fleet& fleet_;
  Output learnt_;
  Output constant_;
  std::optional<Output> final_;  // This one has the offsets of the last epoch.
  bool has_logged_negative_rate_ = false;
};

}  // namespace flotilla::job
