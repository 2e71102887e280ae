#include "flotilla/fleet/metrics.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla::metrics {
namespace {

constexpr double kLogOddsRange = 32;
constexpr int64_t kBuckets = 1 << 18;
constexpr double kIgnoredLabel = -100;

std::vector<double> as_doubles(const Tensor& tensor) {
  return with_any_type(tensor.dtype(), [&]<typename T>(T) {
    return std::vector<double>(data<T>(tensor), data<T>(tensor) + tensor.size());
  });
}

double ratio(Fleet& fleet, double total, int64_t examples) {
  const std::vector<double> sums =
      sum(fleet, Tensor::from<double>({2}, {total, static_cast<double>(examples)}))
          .to_vector<double>();
  return sums[1] == 0 ? NAN : sums[0] / sums[1];
}

int64_t bucket_of(double probability) {
  if (!(probability >= 0 && probability <= 1))
    fail_argument("a probability is {}; it must be from 0 to 1", probability);
  const double log_odds =
      std::clamp(std::log(probability) - std::log1p(-probability), -kLogOddsRange, kLogOddsRange);
  return std::min(static_cast<int64_t>((log_odds / kLogOddsRange + 1) / 2 * kBuckets),
                  kBuckets - 1);
}

}  // namespace

Tensor sum(Fleet& fleet, const Tensor& own) { return fleet.all_reduce(own, ReduceOp::kSum); }
Tensor min(Fleet& fleet, const Tensor& own) { return fleet.all_reduce(own, ReduceOp::kMin); }
Tensor max(Fleet& fleet, const Tensor& own) { return fleet.all_reduce(own, ReduceOp::kMax); }

double mae(Fleet& fleet, double absolute_error, int64_t examples) {
  return ratio(fleet, absolute_error, examples);
}
double mse(Fleet& fleet, double squared_error, int64_t examples) {
  return ratio(fleet, squared_error, examples);
}
double rmse(Fleet& fleet, double squared_error, int64_t examples) {
  return std::sqrt(mse(fleet, squared_error, examples));
}
double acc(Fleet& fleet, int64_t correct, int64_t examples) {
  return ratio(fleet, static_cast<double>(correct), examples);
}

double auc(Fleet& fleet, const Tensor& stat_pos, const Tensor& stat_neg) {
  expect_tensor(stat_neg, stat_pos.dtype(), stat_pos.shape(), "stat_neg");
  const std::vector<double> positives = as_doubles(sum(fleet, stat_pos));
  const std::vector<double> negatives = as_doubles(sum(fleet, stat_neg));
  double wins = 0;
  double all_positives = 0;
  double negatives_below = 0;
  for (size_t bucket = 0; bucket < positives.size(); ++bucket) {
    wins += positives[bucket] * (negatives_below + negatives[bucket] / 2);
    all_positives += positives[bucket];
    negatives_below += negatives[bucket];
  }
  return all_positives == 0 || negatives_below == 0 ? 0.5 : wins / all_positives / negatives_below;
}

AucStatistics::AucStatistics() : positives_(kInt64, {kBuckets}), negatives_(kInt64, {kBuckets}) {}

void AucStatistics::update(const Tensor& probabilities, const Tensor& labels) {
  if (!probabilities.defined() || !labels.defined() || row_count(probabilities) != labels.size() ||
      element_count(probabilities.shape(), 1) == 0) {
    fail_argument("the probabilities are {} and the labels {}, but each row needs one label",
                  describe(probabilities), describe(labels));
  }
  const std::vector<double> scores = as_doubles(probabilities);
  const int64_t width = element_count(probabilities.shape(), 1);
  std::vector<int64_t> buckets(labels.size());
  for (int64_t row = 0; row < labels.size(); ++row)
    buckets[row] = bucket_of(scores[(row + 1) * width - 1]);
  const std::vector<double> classes = as_doubles(labels);
  for (const double label : classes) {
    if (label >= 0 || label == -1 || label == kIgnoredLabel) continue;
    fail_argument("a label is {}; it must be above 0, or 0 or -1 for a negative", label);
  }
  const std::span<int64_t> positives = positives_.mutable_values<int64_t>();
  const std::span<int64_t> negatives = negatives_.mutable_values<int64_t>();
  auto bucket = buckets.begin();
  for (const double label : classes) {
    if (label != kIgnoredLabel) ++(label > 0 ? positives : negatives)[*bucket];
    ++bucket;
  }
}

}  // namespace flotilla::metrics
