#include "flotilla/trainer/scoring/metrics.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

void BinaryMetrics::add(double probability, bool positive) {
  if (std::isnan(probability)) fail(ErrorCode::kBadData, "the model's score for a row is nan");
  scores_[positive ? 1 : 0].push_back(probability);
  loss_sum_ -= std::log(std::max(positive ? probability : 1 - probability, 1e-15));
}

std::optional<double> BinaryMetrics::auc() {
  auto& [negatives, positives] = scores_;
  if (negatives.empty() || positives.empty()) return std::nullopt;
  std::ranges::sort(negatives);
  std::ranges::sort(positives);
  double wins = 0;
  size_t below = 0;
  size_t not_above = 0;
  for (const double score : positives) {
    while (below < negatives.size() && negatives[below] < score) ++below;
    while (not_above < negatives.size() && negatives[not_above] <= score) ++not_above;
    wins += static_cast<double>(below + not_above) / 2;
  }
  return wins / static_cast<double>(negatives.size()) / static_cast<double>(positives.size());
}

std::optional<double> BinaryMetrics::log_loss() const {
  if (rows() == 0) return std::nullopt;
  return loss_sum_ / static_cast<double>(rows());
}

}  // namespace flotilla
