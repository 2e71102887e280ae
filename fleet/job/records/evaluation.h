#pragma once

#include "flotilla/fleet/tools.h"
#include "flotilla/trainer/predictor.h"
#include "flotilla/trainer/scoring/metrics.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla::job {

// Logs a warning if the rows do not define the AUC.
Metrics logistic_metrics(BinaryMetrics& scores);

// Collects predictions with their labels, and computes the metrics that suit a schema's loss.
class Evaluation {
 public:
  explicit Evaluation(const DataSchema& schema);

  // Takes the label in the form in which the model is fed it.
  void add(const Prediction& prediction, double label);

  // Adds the other trainers' rows. Every trainer must call it.
  void gather(TrainerGroup& trainers);

  int64_t rows() const { return rows_; }
  Metrics metrics(int64_t bad_rows);

 private:
  DataSchema schema_;
  std::vector<std::string> classes_;
  BinaryMetrics binary_;
  int64_t rows_ = 0;
  double loss_sum_ = 0;  // The sum of the squared errors, or of the log losses.
  double hit_sum_ = 0;   // The sum of the absolute errors, or the number of right classes.
};

// The one metric by which models are compared.
struct MainMetric {
  explicit MainMetric(const Metrics& metrics);

  bool is_worse_than(const MainMetric& other) const {
    return falls_as_it_improves ? value > other.value : value < other.value;
  }

  // Returns a text such as "AUC 0.81234".
  std::string text() const;

  std::string name;
  double value = 0;
  bool falls_as_it_improves = false;
};

}  // namespace flotilla::job
