#include "flotilla/deploy/cli/evaluation.h"

#include <cmath>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

Json metrics_json(BinaryMetrics& metrics) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const std::optional<double> auc = metrics.auc();
  if (!auc) log(LogLevel::kWarning, "there is no AUC, because the rows do not have both labels");
  return {
      {"rows", metrics.rows()}, {"auc", or_null(auc)}, {"log_loss", or_null(metrics.log_loss())}};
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

void Evaluation::join(TrainerGroup& trainers) {
  const std::vector<Tensor> sums = trainers.all_gather(
      Tensor::from<double>({3}, {static_cast<double>(rows_), loss_sum_, hit_sum_}));
  const BinaryMetrics own = std::move(binary_);
  *this = Evaluation(schema_);
  for (const Tensor& given : sums) {
    const std::vector<double> three = given.to_vector<double>();
    rows_ += static_cast<int64_t>(three.at(0));
    loss_sum_ += three.at(1);
    hit_sum_ += three.at(2);
  }
  for (const bool positive : {false, true}) {
    const std::span<const double> scores = own.scores(positive);
    for (const Tensor& given : trainers.all_gather(
             Tensor::from<double>({std::ssize(scores)}, {scores.begin(), scores.end()}))) {
      for (const double score : given.values<double>()) binary_.add(score, positive);
    }
  }
}

Json Evaluation::json() {
  const auto rows = static_cast<double>(rows_);
  if (schema_.loss() == Loss::kLogistic) return metrics_json(binary_);
  if (schema_.loss() == Loss::kSquared)
    return {{"rows", rows_}, {"rmse", std::sqrt(loss_sum_ / rows)}, {"mae", hit_sum_ / rows}};
  return {{"rows", rows_}, {"accuracy", hit_sum_ / rows}, {"log_loss", loss_sum_ / rows}};
}

Headline::Headline(const Json& metrics) {
  for (const auto& [key, title] : {std::pair("auc", "AUC"),
                                   {"accuracy", "accuracy"},
                                   {"rmse", "RMSE"},
                                   {"log_loss", "log loss"}}) {
    if (!metrics.contains(key) || !metrics[key].is_number()) continue;
    name = title;
    value = metrics[key];
    falls_as_it_improves = name == "RMSE" || name == "log loss";
    return;
  }
}

std::string Headline::text() const { return fmt::format("{} {:.5f}", name, value); }

}  // namespace flotilla
