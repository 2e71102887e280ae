#include "flotilla/fleet/job/follow/quality_gate.h"

#include <cmath>
#include <numeric>

#include "flotilla/fleet/job/records/evaluation.h"

namespace flotilla::job {
namespace {

constexpr size_t kSampleParts = 16;

// A version is clearly worse if its loss is higher by this share, and by more than chance explains.
constexpr double kClearIncrease = 0.05;
constexpr double kClearStandardErrors = 3;

struct SampleLosses {
  std::vector<double> parts;
  double constant;  // What the best constant prediction gets on the whole sample.
};

SampleLosses losses_on(const RowSample& sample, const TrainedModel& model) {
  const std::vector<Prediction> predictions = Scorer(model).score(sample.rows);
  Evaluation whole(model.schema);
  std::vector<Evaluation> parts(kSampleParts, whole);
  for (size_t i = 0; i < predictions.size(); ++i) {
    whole.add(predictions[i], sample.rows[i]);
    parts[i % kSampleParts].add(predictions[i], sample.rows[i]);
  }
  const double negative_rate = whole.likely_negative_rate();
  whole.set_negative_rate(negative_rate);
  SampleLosses losses{{}, MainMetric(whole.metrics()).constant.value_or(0)};
  for (Evaluation& part : parts) {
    part.set_negative_rate(negative_rate);
    losses.parts.push_back(MainMetric(part.metrics()).value);
  }
  return losses;
}

double mean_loss(const std::vector<double>& losses) {
  return std::reduce(losses.begin(), losses.end()) / kSampleParts;
}

bool is_clearly_worse(const std::vector<double>& losses, const std::vector<double>& bar) {
  const double increase = mean_loss(losses) - mean_loss(bar);
  double squares = 0;
  for (size_t part = 0; part < kSampleParts; ++part)
    squares += std::pow(losses[part] - bar[part] - increase, 2);
  const double standard_error = std::sqrt(squares / (kSampleParts - 1) / kSampleParts);
  return increase > kClearIncrease * mean_loss(bar) &&
         increase > kClearStandardErrors * standard_error;
}

}  // namespace

void QualityGate::add(RowSample sample) {
  if (sample.rows.size() < kSampleParts) return;
  references_.push_back({std::move(sample)});
  if (references_.size() > kLatestSamples) references_.pop_front();
}

QualityGate::Losses QualityGate::first_bar(const RowSample& sample,
                                           const TrainedModel& version) const {
  if (sample.loss_before) return Losses(kSampleParts, *sample.loss_before);
  if (published_) return losses_on(sample, *published_).parts;
  // A constant fits rows of one class perfectly, which says nothing.
  const double constant = losses_on(sample, version).constant;
  return Losses(kSampleParts, constant == 0 ? INFINITY : constant);
}

std::optional<std::string> QualityGate::reason_to_hold(const TrainedModel& version) {
  std::vector<Losses> all;
  size_t worse = 0;
  std::string example;
  for (auto& [sample, bar] : references_) {
    const Losses& losses = all.emplace_back(losses_on(sample, version).parts);
    if (bar.empty()) bar = first_bar(sample, version);
    if (!is_clearly_worse(losses, bar)) continue;
    ++worse;
    example = fmt::format("on {} its loss is {:.5f}, and the bar is {:.5f}", sample.source,
                          mean_loss(losses), mean_loss(bar));
  }
  if (worse != 0 && 2 * worse >= references_.size()) {
    if (references_.size() == 1) return example;
    return fmt::format("it is clearly worse on {} of the last {} files; {}", worse,
                       references_.size(), example);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    auto& [sample, bar] = references_[i];
    if (sample.is_held_out && mean_loss(all[i]) < mean_loss(bar)) bar = std::move(all[i]);
  }
  published_ = version;
  return std::nullopt;
}

}  // namespace flotilla::job
