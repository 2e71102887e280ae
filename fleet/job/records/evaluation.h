#pragma once

#include <unordered_map>

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/trainer/data/rows/row_parser.h"
#include "flotilla/trainer/predictor.h"
#include "flotilla/trainer/scoring/metrics.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla::job {

Metrics logistic_metrics(BinaryMetrics& scores);

// Collects predictions with their labels, and computes the metrics that suit a schema's loss.
class Evaluation {
 public:
  explicit Evaluation(const DataSchema& schema);

  // Uses the row's labels and weight. Rows that are given a group have a grouped AUC.
  void add(const Prediction& prediction, const Row& row, const std::string* group = nullptr);

  // Adds the other trainers' rows, which may have no groups. Every trainer must call it.
  void gather(TrainerGroup& trainers);

  // Returns the share of their negatives that the rows so far seem to have. That is 1, or the share
  // that training had if its rate of positives fits these rows better than the true rate does.
  double likely_negative_rate();

  // Says that the rows so far have only this share of their negatives.
  void set_negative_rate(double rate);

  int64_t rows() const { return rows_; }
  Metrics metrics(int64_t bad_rows = 0);

  // Returns the points of the ROC curve and the calibration plot for the first label, as
  // metrics.jsonl has them. It is null unless the loss is logistic.
  Json curves();

 private:
  // What is known of one label.
  struct Tally {
    BinaryMetrics scores;
    std::unordered_map<std::string, BinaryMetrics> groups;
    std::vector<double> sums;  // For the other losses. evaluation.cc says what each is.
  };

  Metrics metrics_of(int label);

  DataSchema schema_;
  std::vector<std::string> classes_;
  std::vector<Schema::Scaling> scalings_;
  std::vector<Tally> tallies_;
  int64_t rows_ = 0;
  double negative_rate_ = 1;
};

// Says what `likely_negative_rate` has found, if the model's training had only some negatives.
void log_negative_rate(const DataSchema& schema, double rate, const std::string& source);

// Logs a warning if the rows do not define the AUC.
void warn_of_one_class(const Metrics& metrics);

// The one metric by which models are compared, which is the loss. Less is better.
struct MainMetric {
  explicit MainMetric(const Metrics& metrics);

  // Returns a text such as "log loss 0.41234".
  std::string text() const;

  std::string name;
  double value = 0;
  std::optional<double> constant;  // What the best constant prediction gets.
};

// Returns a text such as "log loss 0.41234 and AUC 0.81234".
std::string metrics_text(const Metrics& metrics);

}  // namespace flotilla::job
