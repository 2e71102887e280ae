#pragma once

#include "flotilla/deploy/cli/results.h"
#include "flotilla/trainer/predictor.h"
#include "flotilla/trainer/scoring/metrics.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// A metric that the rows do not define is null.
Json metrics_json(BinaryMetrics& metrics);

// The metrics that suit a schema's loss.
class Evaluation {
 public:
  explicit Evaluation(const DataSchema& schema);

  // The label is as a model is fed it.
  void add(const Prediction& prediction, double label);

  // Adds the other trainers' rows. All must call it.
  void join(TrainerGroup& trainers);

  int64_t rows() const { return rows_; }
  Json json();

 private:
  DataSchema schema_;
  std::vector<std::string> classes_;
  BinaryMetrics binary_;
  int64_t rows_ = 0;
  double loss_sum_ = 0;  // Squared errors, or log losses.
  double hit_sum_ = 0;   // Absolute errors, or right classes.
};

// The one metric by which models are compared.
struct Headline {
  explicit Headline(const Json& metrics);

  bool is_worse_than(const Headline& other) const {
    return falls_as_it_improves ? value > other.value : value < other.value;
  }
  std::string text() const;

  std::string name;
  double value = 0;
  bool falls_as_it_improves = false;
};

}  // namespace flotilla
