#include "flotilla/fleet/job/records/evaluation.h"

#include <cmath>
#include <map>

#include "flotilla/fleet/job/records/records.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {
namespace {

// The weighted sums of a Tally. With classes, the weight of each one's rows follows these.
enum Sum : uint8_t {
  kWeightSum,
  kLossSum,   // Of the squared errors, or of the log losses.
  kHitSum,    // Of the absolute errors, or of the rows whose class is right.
  kLabelSum,  // These two are of the standardised labels and of their squares.
  kSquareSum,
  kSumCount
};

// Groups count by their weight, and one that lacks a class is left out.
std::optional<double> grouped_auc(std::unordered_map<std::string, BinaryMetrics>& groups) {
  std::map<std::string_view, BinaryMetrics*> in_order;
  for (auto& [name, scores] : groups) in_order[name] = &scores;
  double sum = 0;
  double weights = 0;
  for (const auto& [name, scores] : in_order) {
    const std::optional<double> auc = scores->auc();
    if (!auc) continue;
    const double weight = scores->total().weight();
    sum += *auc * weight;
    weights += weight;
  }
  return weights == 0 ? std::nullopt : std::optional(sum / weights);
}

void gather_scores(BinaryMetrics& scores, TrainerGroup& trainers) {
  const BinaryMetrics own = std::exchange(scores, {});
  for (const bool positive : {false, true}) {
    std::vector<double> numbers;
    for (const auto [probability, weight] : own.scores(positive))
      numbers.insert(numbers.end(), {probability, weight});
    for (const Tensor& given : trainers.all_gather(Tensor::from({std::ssize(numbers)}, numbers))) {
      for (auto rest = given.values<double>(); rest.size() >= 2; rest = rest.subspan(2))
        scores.add(rest[0], positive, rest[1]);
    }
  }
}

// A metric that any label lacks has no mean.
Metrics mean_over_labels(std::vector<Metrics> labels) {
  Metrics whole{.loss = labels.front().loss, .rows = labels.front().rows};
  for (const MetricField& field : metric_fields()) {
    double sum = 0;
    for (const Metrics& label : labels) sum += (label.*field.member).value_or(NAN);
    if (!std::isnan(sum)) whole.*field.member = sum / static_cast<double>(labels.size());
  }
  whole.labels = std::move(labels);
  return whole;
}

}  // namespace

Metrics logistic_metrics(BinaryMetrics& scores) {
  Metrics metrics{.rows = scores.rows(), .auc = scores.auc(), .log_loss = scores.log_loss()};
  const BinaryMetrics::Tally total = scores.total();
  if (!metrics.log_loss) return metrics;
  const double constant = binary_entropy(total.positive / total.weight());
  metrics.constant_log_loss = constant;
  if (constant != 0) metrics.normalized_entropy = *metrics.log_loss / constant;
  if (total.positive != 0) metrics.predicted_over_observed = total.predicted / total.positive;
  metrics.pr_auc = scores.pr_auc();
  return metrics;
}

Evaluation::Evaluation(const DataSchema& schema)
    : schema_(schema), classes_(schema.classes()), tallies_(schema.labels().size()) {
  for (int label = 0; label < std::ssize(tallies_); ++label) {
    scalings_.push_back(label_rules(SchemaAccess::of(schema), label).scaling());
    tallies_[label].sums.resize(kSumCount + classes_.size());
  }
}

void Evaluation::add(const Prediction& prediction, const Row& row, const std::string* group) {
  ++rows_;
  for (size_t position = 0; position < tallies_.size(); ++position) {
    const double value = position == 0 ? prediction.value : prediction.probabilities.at(position);
    const double label = position == 0 ? row.label : row.later_labels.at(position - 1);
    if (!std::isfinite(value))
      fail(ErrorCode::kBadData, "the model's score for a row is {}", value);
    Tally& tally = tallies_[position];
    std::vector<double>& sums = tally.sums;
    sums[kWeightSum] += row.weight;
    if (schema_.loss() == Loss::kLogistic) {
      tally.scores.add(value, label == 1, row.weight);
      if (group != nullptr) tally.groups[*group].add(value, label == 1, row.weight);
    } else if (schema_.loss() == Loss::kSquared) {
      const Schema::Scaling& scaling = scalings_[position];
      const double error = value - (label * scaling.deviation() + scaling.mean());
      sums[kLossSum] += row.weight * error * error;
      sums[kHitSum] += row.weight * std::abs(error);
      sums[kLabelSum] += row.weight * label;
      sums[kSquareSum] += row.weight * label * label;
    } else {
      const auto right = static_cast<size_t>(label);
      sums[kLossSum] -= row.weight * std::log(std::max(prediction.probabilities.at(right), 1e-15));
      if (prediction.label == classes_.at(right)) sums[kHitSum] += row.weight;
      sums[kSumCount + right] += row.weight;
    }
  }
}

void Evaluation::gather(TrainerGroup& trainers) {
  std::vector<double> own = {static_cast<double>(std::exchange(rows_, 0))};
  for (Tally& tally : tallies_) {
    for (double& sum : tally.sums) own.push_back(std::exchange(sum, 0));
  }
  for (const Tensor& given : trainers.all_gather(Tensor::from({std::ssize(own)}, own))) {
    const std::vector<double> values = given.to_vector<double>();
    size_t next = 0;
    rows_ += static_cast<int64_t>(values.at(next++));
    for (Tally& tally : tallies_) {
      for (double& sum : tally.sums) sum += values.at(next++);
    }
  }
  for (Tally& tally : tallies_) gather_scores(tally.scores, trainers);
}

double Evaluation::likely_negative_rate() {
  const Schema::Label& trained = SchemaAccess::of(schema_).label();
  if (trained.negative_rate() == 0 || trained.means().empty()) return 1;
  const BinaryMetrics::Tally total = tallies_.front().scores.total();
  const auto likelihood = [&](double rate) {
    return total.positive * std::log(rate) + total.negative * std::log1p(-rate);
  };
  const double sampled = trained.means(0);
  const double whole = sampled / (sampled + (1 - sampled) / trained.negative_rate());
  return likelihood(sampled) > likelihood(whole) ? trained.negative_rate() : 1;
}

void Evaluation::set_negative_rate(double rate) {
  negative_rate_ = rate;
  for (Tally& tally : tallies_) {
    tally.scores.weigh_negatives(1 / rate);
    for (auto& [name, scores] : tally.groups) scores.weigh_negatives(1 / rate);
  }
}

Metrics Evaluation::metrics(int64_t bad_rows) {
  const std::vector<std::string> names = schema_.labels();
  std::vector<Metrics> labels;
  for (int label = 0; label < std::ssize(tallies_); ++label) {
    labels.push_back(metrics_of(label));
    if (tallies_.size() > 1) labels.back().name = names[label];
  }
  Metrics result = labels.size() == 1 ? labels.front() : mean_over_labels(std::move(labels));
  result.bad_rows = bad_rows;
  if (negative_rate_ != 1) result.negative_rate = negative_rate_;
  return result;
}

Metrics Evaluation::metrics_of(int label) {
  Tally& tally = tallies_[label];
  if (schema_.loss() == Loss::kLogistic) {
    Metrics result = logistic_metrics(tally.scores);
    result.grouped_auc = grouped_auc(tally.groups);
    return result;
  }
  Metrics result{.loss = schema_.loss(), .rows = rows_};
  if (tally.sums[kWeightSum] == 0) return result;
  const auto mean = [&](size_t sum) { return tally.sums[sum] / tally.sums[kWeightSum]; };
  if (schema_.loss() == Loss::kSquared) {
    result.rmse = std::sqrt(mean(kLossSum));
    result.mae = mean(kHitSum);
    const double variance = mean(kSquareSum) - mean(kLabelSum) * mean(kLabelSum);
    result.constant_rmse = std::sqrt(std::max(variance, 0.0)) * scalings_[label].deviation();
    return result;
  }
  result.accuracy = mean(kHitSum);
  result.log_loss = mean(kLossSum);
  double constant = 0;
  for (size_t sum = kSumCount; sum < tally.sums.size(); ++sum) {
    if (mean(sum) != 0) constant -= mean(sum) * std::log(mean(sum));
  }
  result.constant_log_loss = constant;
  if (constant != 0) result.normalized_entropy = mean(kLossSum) / constant;
  return result;
}

Json Evaluation::curves() {
  constexpr int kRocPoints = 50;
  constexpr int kCalibrationPoints = 10;
  BinaryMetrics& scores = tallies_.front().scores;
  const BinaryMetrics::Tally total = scores.total();
  if (total.negative == 0 || total.positive == 0) return {};
  Json curves = {{"roc", Json::array({{0, 0}})}, {"calibration", Json::array()}};
  BinaryMetrics::Tally above;
  for (const BinaryMetrics::Tally& range : scores.ranges(kRocPoints)) {
    above.add(range);
    curves["roc"].push_back({above.negative / total.negative, above.positive / total.positive});
  }
  for (const BinaryMetrics::Tally& range : scores.ranges(kCalibrationPoints)) {
    Json& points = curves["calibration"];
    points.insert(points.begin(),
                  Json{range.predicted / range.weight(), range.positive / range.weight()});
  }
  return curves;
}

void log_negative_rate(const DataSchema& schema, double rate, const std::string& source) {
  if (SchemaAccess::of(schema).label().negative_rate() == 0) return;
  log(LogLevel::kInfo,
      "by their labels, the rows under {} have {}; evaluate --negative-rate overrides that", source,
      rate == 1 ? "all their negatives"
                : fmt::format("only {} of their negatives, as training's had", rate));
}

void warn_of_one_class(const Metrics& metrics) {
  if (metrics.loss == Loss::kLogistic && !metrics.auc)
    log(LogLevel::kWarning, "there is no AUC, because the rows do not have both labels");
}

MainMetric::MainMetric(const Metrics& metrics)
    : name(metrics.loss == Loss::kSquared ? "RMSE" : "log loss"),
      value((metrics.loss == Loss::kSquared ? metrics.rmse : metrics.log_loss).value_or(0)),
      constant(metrics.loss == Loss::kSquared ? metrics.constant_rmse : metrics.constant_log_loss) {
}

std::string MainMetric::text() const { return fmt::format("{} {:.5f}", name, value); }

std::string metrics_text(const Metrics& metrics) {
  std::string text = MainMetric(metrics).text();
  if (metrics.auc) text += fmt::format(" and AUC {:.5f}", *metrics.auc);
  if (metrics.accuracy) text += fmt::format(" and accuracy {:.5f}", *metrics.accuracy);
  return text;
}

}  // namespace flotilla::job
