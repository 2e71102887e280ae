#include "flotilla/fleet/job/tuning/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "flotilla/trainer/scoring/metrics.h"

namespace flotilla::job {
namespace {

// A slope above 1 only makes up for training that has stopped too soon.
constexpr double kSteepestSlope = 1.5;

// What a stored offset lacks for rows whose negatives were sampled.
double sampling_offset(const Schema& schema) {
  const double rate = schema.label().negative_rate();
  return rate == 0 ? 0 : -std::log(rate);
}

double softmax_loss(std::span<const Calibration> calibration, std::span<const double> logits,
                    size_t right) {
  const auto score = [&](size_t i) {
    return calibration[i].slope * logits[i] + calibration[i].offset;
  };
  double highest = -HUGE_VAL;
  for (size_t i = 0; i < logits.size(); ++i) highest = std::max(highest, score(i));
  double sum = 0;
  for (size_t i = 0; i < logits.size(); ++i) sum += std::exp(score(i) - highest);
  return std::log(sum) + highest - score(right);
}

// Takes Newton's steps, under a normal prior on the slope and a very wide one on the offset.
Calibration fit_output(const Schema& schema, int output, Calibration fit,
                       std::span<const double> logits, const Targets& targets) {
  constexpr int kSteps = 6;
  constexpr double kSlopePrecision = 4;
  constexpr double kOffsetPrecision = 0.01;
  const size_t outputs = output_count(schema);
  const bool is_logistic = schema.label().loss() == Schema::Label::LOGISTIC;
  const double mean_weight = std::reduce(targets.weights.begin(), targets.weights.end()) /
                             static_cast<double>(targets.weights.size());
  const double first_offset = fit.offset;
  const double sampling = sampling_offset(schema);
  for (int step = 0; step < kSteps && mean_weight > 0; ++step) {
    double slope_gradient = kSlopePrecision * (fit.slope - 1);
    double offset_gradient = kOffsetPrecision * (fit.offset - first_offset);
    double slope_curvature = kSlopePrecision;
    double offset_curvature = kOffsetPrecision;
    double joint_curvature = 0;
    for (size_t row = 0; row < targets.weights.size(); ++row) {
      const double logit = logits[row * outputs + output];
      const double score = fit.slope * logit + fit.offset + sampling;
      const double predicted = is_logistic ? 1 / (1 + std::exp(-score)) : score;
      const double weight = targets.weights[row] / mean_weight;
      const double error = weight * (predicted - targets.labels[row * outputs + output]);
      const double curvature = weight * (is_logistic ? predicted * (1 - predicted) : 1);
      slope_gradient += error * logit;
      offset_gradient += error;
      slope_curvature += curvature * logit * logit;
      joint_curvature += curvature * logit;
      offset_curvature += curvature;
    }
    const double wanted = -(offset_curvature * slope_gradient - joint_curvature * offset_gradient) /
                          (slope_curvature * offset_curvature - joint_curvature * joint_curvature);
    // Far from the best fit, a whole step would overshoot.
    const double slope =
        std::clamp(fit.slope + wanted, fit.slope / 2, std::min(fit.slope * 2, kSteepestSlope));
    fit.offset -= std::clamp(
        (offset_gradient + joint_curvature * (slope - fit.slope)) / offset_curvature, -1.0, 1.0);
    fit.slope = slope;
  }
  return fit;
}

// The classes share one slope.
std::vector<Calibration> fit_classes(const Schema& schema, std::span<const double> logits,
                                     const Targets& targets) {
  std::vector<Calibration> best = base_calibration(schema, 1);
  if (schema.label().means().empty()) return best;
  double least = loss_of(schema, best, logits, targets);
  for (const double slope : {0.25, 0.5, 0.7, 0.85, 1.2, kSteepestSlope}) {
    std::vector<Calibration> tried = base_calibration(schema, slope);
    if (const double loss = loss_of(schema, tried, logits, targets); loss < least) {
      least = loss;
      best = std::move(tried);
    }
  }
  return best;
}

}  // namespace

std::vector<Calibration> base_calibration(const Schema& schema, double slope) {
  const Schema::Label& label = schema.label();
  std::vector<Calibration> all(output_count(schema), {slope, 0});
  // A class that no row has counts as half a row.
  const double least = 0.5 / static_cast<double>(schema.sample_rows() + 1);
  for (int output = 0; output < std::min<int64_t>(label.means_size(), std::ssize(all)); ++output) {
    const double rate = std::clamp(label.means(output), least, 1 - least);
    double& offset = all[output].offset = label.means(output);
    if (label.loss() == Schema::Label::SOFTMAX) offset = std::log(rate);
    if (label.loss() == Schema::Label::LOGISTIC)
      offset = std::log(rate / (1 - rate)) - sampling_offset(schema);
  }
  return all;
}

double constant_training_loss(const Schema& schema) {
  const Schema::Label& label = schema.label();
  if (label.loss() == Schema::Label::SQUARED) return 1;  // The labels are standardised.
  if (label.means().empty()) return std::log(std::max(output_count(schema), 2));
  double loss = 0;
  for (const double mean : label.means()) {
    if (label.loss() == Schema::Label::LOGISTIC) loss += binary_entropy(mean) / label.means_size();
    if (label.loss() == Schema::Label::SOFTMAX && mean > 0) loss -= mean * std::log(mean);
  }
  return loss;
}

std::vector<double> row_losses(const Schema& schema, std::span<const Calibration> calibration,
                               std::span<const double> logits, const Targets& targets) {
  const size_t outputs = calibration.size();
  const Schema::Label::Loss kind = schema.label().loss();
  const double sampling = sampling_offset(schema);
  const double weights = std::reduce(targets.weights.begin(), targets.weights.end());
  std::vector<double> losses(targets.weights.size());
  for (size_t row = 0; row < targets.weights.size(); ++row) {
    const std::span<const double> own = logits.subspan(row * outputs, outputs);
    double loss = 0;
    if (kind == Schema::Label::SOFTMAX)
      loss = softmax_loss(calibration, own, static_cast<size_t>(targets.labels[row]));
    for (size_t i = 0; kind != Schema::Label::SOFTMAX && i < outputs; ++i) {
      const double score = calibration[i].slope * own[i] + calibration[i].offset + sampling;
      const double label = targets.labels[row * outputs + i];
      const double term =
          kind == Schema::Label::SQUARED
              ? (score - label) * (score - label)
              : std::max(score, 0.0) - score * label + std::log1p(std::exp(-std::abs(score)));
      loss += term / static_cast<double>(outputs);
    }
    if (weights != 0) losses[row] = loss * targets.weights[row] / weights;
  }
  return losses;
}

double loss_of(const Schema& schema, std::span<const Calibration> calibration,
               std::span<const double> logits, const Targets& targets) {
  const std::vector<double> losses = row_losses(schema, calibration, logits, targets);
  return std::reduce(losses.begin(), losses.end());
}

std::vector<Calibration> fit_calibration(const Schema& schema, std::span<const double> logits,
                                         const Targets& targets) {
  if (schema.label().loss() == Schema::Label::SOFTMAX) return fit_classes(schema, logits, targets);
  std::vector<Calibration> all = base_calibration(schema, 1);
  for (int output = 0; output < std::ssize(all); ++output)
    all[output] = fit_output(schema, output, all[output], logits, targets);
  return all;
}

std::vector<double> mean_predictions(const Schema& schema, std::span<const Calibration> calibration,
                                     std::span<const double> logits, const Targets& targets) {
  const bool is_logistic = schema.label().loss() == Schema::Label::LOGISTIC;
  const double sampling = sampling_offset(schema);
  const double weights = std::reduce(targets.weights.begin(), targets.weights.end());
  std::vector<double> means(calibration.size());
  for (size_t i = 0; i < logits.size() && weights != 0; ++i) {
    const auto [slope, offset] = calibration[i % means.size()];
    const double score = slope * logits[i] + offset + sampling;
    means[i % means.size()] += targets.weights[i / means.size()] / weights *
                               (is_logistic ? 1 / (1 + std::exp(-score)) : score);
  }
  return means;
}

std::vector<Calibration> with_means(const Schema& schema, std::vector<Calibration> calibration,
                                    const std::vector<double>& means,
                                    std::span<const double> logits, const Targets& targets) {
  // Each step is exact if all rows have one logit, and otherwise falls short. So none overshoots.
  constexpr int kSteps = 20;
  const auto score_of = [&](double mean) {
    return schema.label().loss() == Schema::Label::LOGISTIC ? std::log(mean / (1 - mean)) : mean;
  };
  for (int step = 0; step < kSteps; ++step) {
    const std::vector<double> now = mean_predictions(schema, calibration, logits, targets);
    for (size_t output = 0; output < std::min(means.size(), now.size()); ++output) {
      const double change = score_of(means[output]) - score_of(now[output]);
      if (std::isfinite(change)) calibration[output].offset += change;
    }
  }
  return calibration;
}

bool has_diverged(double loss, double constant_loss) {
  constexpr double kLeastExcess = 0.5;
  return !(loss <= constant_loss + std::max(constant_loss, kLeastExcess));
}

}  // namespace flotilla::job
