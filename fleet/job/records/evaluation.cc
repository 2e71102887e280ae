#include "flotilla/fleet/job/records/evaluation.h"

#include <cmath>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {

Metrics logistic_metrics(BinaryMetrics& scores) {
  const Metrics metrics{.rows = scores.rows(), .auc = scores.auc(), .log_loss = scores.log_loss()};
  if (!metrics.auc)
    log(LogLevel::kWarning, "there is no AUC, because the rows do not have both labels");
  return metrics;
}

Evaluation::Evaluation(const DataSchema& schema) : schema_(schema), classes_(schema.classes()) {}

void Evaluation::add(const Prediction& prediction, double label) {
  if (!std::isfinite(prediction.value))
    fail(ErrorCode::kBadData, "the model's score for a row is {}", prediction.value);
  ++rows_;
  if (schema_.loss() == Loss::kLogistic) {
    binary_.add(prediction.value, label == 1);
  } else if (schema_.loss() == Loss::kSquared) {
    const double error =
        prediction.value - (label * schema_.label_deviation() + schema_.label_mean());
    loss_sum_ += error * error;
    hit_sum_ += std::abs(error);
  } else {
    const auto position = static_cast<size_t>(label);
    loss_sum_ -= std::log(std::max(prediction.probabilities.at(position), 1e-15));
    if (prediction.label == classes_.at(position)) ++hit_sum_;
  }
}

void Evaluation::gather(TrainerGroup& trainers) {
  const std::vector<Tensor> sums = trainers.all_gather(
      Tensor::from<double>({3}, {static_cast<double>(rows_), loss_sum_, hit_sum_}));
  const BinaryMetrics own = std::move(binary_);
  *this = Evaluation(schema_);
  for (const Tensor& given : sums) {
    const std::vector<double> values = given.to_vector<double>();
    rows_ += static_cast<int64_t>(values.at(0));
    loss_sum_ += values.at(1);
    hit_sum_ += values.at(2);
  }
  for (const bool positive : {false, true}) {
    const std::span<const double> scores = own.scores(positive);
    for (const Tensor& given : trainers.all_gather(
             Tensor::from<double>({std::ssize(scores)}, {scores.begin(), scores.end()}))) {
      for (const double score : given.values<double>()) binary_.add(score, positive);
    }
  }
}

Metrics Evaluation::metrics(int64_t bad_rows) {
  const auto rows = static_cast<double>(rows_);
  Metrics result{.loss = schema_.loss(), .rows = rows_};
  if (schema_.loss() == Loss::kLogistic) {
    result = logistic_metrics(binary_);
  } else if (schema_.loss() == Loss::kSquared) {
    result.rmse = std::sqrt(loss_sum_ / rows);
    result.mae = hit_sum_ / rows;
  } else {
    result.accuracy = hit_sum_ / rows;
    result.log_loss = loss_sum_ / rows;
  }
  result.bad_rows = bad_rows;
  return result;
}

MainMetric::MainMetric(const Metrics& metrics) {
  const auto choose = [this](const char* title, const std::optional<double>& metric, bool falls) {
    if (!name.empty() || !metric) return;
    name = title;
    value = *metric;
    falls_as_it_improves = falls;
  };
  choose("AUC", metrics.auc, false);
  choose("accuracy", metrics.accuracy, false);
  choose("RMSE", metrics.rmse, true);
  choose("log loss", metrics.log_loss, true);
}

std::string MainMetric::text() const { return fmt::format("{} {:.5f}", name, value); }

}  // namespace flotilla::job
