#pragma once

#include "flotilla/fleet/job/train/job_data.h"
#include "flotilla/fleet/job/tuning/held_out_rows.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla::job {

// Returns a function that runs the model under training, which must be in the calling thread's
// global scope.
Forward forward_of(const ReadyModel& model, const TrainOptions& options);

// Scores the model under training on this trainer's share of the held-out training rows.
class HoldoutWatch {
 public:
  // The model must be in the calling thread's global scope, and the data must outlive this.
  HoldoutWatch(const TrainOptions& options, const DataSchema& schema, const ReadyModel& model,
               const JobData& data);

  // Returns the loss, as training reports it, on this trainer's rows alone, unless it has none.
  std::optional<double> own_loss();

  struct Verdict {
    Metrics metrics;
    Json curves;
    double loss;       // As training reports it.
    bool is_constant;  // Whether the base rate does better. The metrics are then the base rate's.
  };

  // Scores all trainers' rows. Every trainer must call it, and all get the same answer.
  Verdict judge(TrainerGroup& trainers);

  std::vector<proto::Contribution> contributions() {
    return rows().contributions(forward_, schema_);
  }

 private:
  const HeldOutRows& rows();
  std::vector<double> logits();

  DataSchema schema_;
  bool may_fall_back_;
  Forward forward_;
  const JobData& data_;
  std::optional<HeldOutRows> rows_;  // These two are filled when the rows are first needed.
  Targets targets_;
};

}  // namespace flotilla::job
