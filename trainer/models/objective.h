// What training a ready-made model minimises. It depends on figures that are known only once all
// the rows have been surveyed, so those are fed with each batch and are no part of the program.
#pragma once

#include "flotilla/trainer/data/batch.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla {

struct Objective {
  Variable loss;       // The weighted mean of the rows' losses, which is what is reported.
  Variable minimized;  // The same with the penalty, and with the step's own factor.
};

// Each row's loss gains `embedding_l2` / 2 times the squared norms of its embeddings.
Objective add_objective(const ReadyModel& model, const DataSchema& schema, double embedding_l2);

// Gives batches the inputs that an objective adds. Any thread may use it.
class ObjectiveFeed {
 public:
  explicit ObjectiveFeed(const DataSchema& schema);

  // The batch's gradients are multiplied by `step_factor`.
  void complete(Batch& batch, double step_factor) const;

  // Returns the offset of an output on the scale of the training rows, whose negatives may have
  // been sampled.
  double offset(int output) const { return offsets_[output]; }

 private:
  DataType dtype_;
  double mean_weight_;
  std::vector<double> slopes_;
  std::vector<double> offsets_;
};

}  // namespace flotilla
