// Metrics over all trainers. Each is a collective: every trainer that has not stopped must call it,
// and all get the same answer. In a lone process they are simply its own.
#pragma once

#include "flotilla/fleet/fleet.h"

namespace flotilla::metrics {

// Element by element.
Tensor sum(Fleet& fleet, const Tensor& own);
Tensor min(Fleet& fleet, const Tensor& own);
Tensor max(Fleet& fleet, const Tensor& own);

// Each takes this trainer's total, and its number of examples. With no examples anywhere they are
// NaN.
double mae(Fleet& fleet, double absolute_error, int64_t examples);
double mse(Fleet& fleet, double squared_error, int64_t examples);
double rmse(Fleet& fleet, double squared_error, int64_t examples);
double acc(Fleet& fleet, int64_t correct, int64_t examples);

// From how many positive and negative examples fell in each bucket of rising scores. It is 0.5 if
// either class is missing everywhere.
double auc(Fleet& fleet, const Tensor& stat_pos, const Tensor& stat_neg);

// Counts examples for `auc`, in constant memory. The buckets are even in log-odds, and 0.00024
// wide, so rare clicks with tiny probabilities are told apart as well as common ones.
class AucStatistics {
 public:
  AucStatistics();

  // A row's probability is its last column. A label above 0 is positive, and 0 and -1 are negative.
  // A row whose label is -100, the losses' ignore_index, is left out. Any other label throws.
  void update(const Tensor& probabilities, const Tensor& labels);

  const Tensor& stat_pos() const { return positives_; }
  const Tensor& stat_neg() const { return negatives_; }

 private:
  Tensor positives_;
  Tensor negatives_;
};

}  // namespace flotilla::metrics
