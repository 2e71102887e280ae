#include "flotilla/trainer/scoring/metrics.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

double binary_entropy(double rate) {
  if (rate <= 0 || rate >= 1) return 0;
  return -rate * std::log(rate) - (1 - rate) * std::log1p(-rate);
}

void BinaryMetrics::Tally::add(const Tally& other) {
  negative += other.negative;
  positive += other.positive;
  predicted += other.predicted;
}

void BinaryMetrics::add(double probability, bool positive, double weight) {
  if (std::isnan(probability)) fail(ErrorCode::kBadData, "the model's score for a row is nan");
  scores_[positive ? 1 : 0].push_back({probability, weight});
  is_sorted_ = false;
}

void BinaryMetrics::weigh_negatives(double factor) {
  for (Score& score : scores_[0]) score.weight *= factor;
}

void BinaryMetrics::sort() {
  if (std::exchange(is_sorted_, true)) return;
  for (std::vector<Score>& scores : scores_) std::ranges::sort(scores, std::greater());
}

template <typename Visit>
void BinaryMetrics::for_each_tie(Visit visit) {
  sort();
  std::span<const Score> negatives = scores_[0];
  std::span<const Score> positives = scores_[1];
  const auto highest = [](auto left) {
    return left.empty() ? -HUGE_VAL : left.front().probability;
  };
  while (!negatives.empty() || !positives.empty()) {
    const double probability = std::max(highest(negatives), highest(positives));
    const auto take = [&](std::span<const Score>& left) {
      double weight = 0;
      for (; !left.empty() && left.front().probability == probability; left = left.subspan(1))
        weight += left.front().weight;
      return weight;
    };
    Tally tie{take(negatives), take(positives)};
    tie.predicted = probability * tie.weight();
    visit(tie);
  }
}

BinaryMetrics::Tally BinaryMetrics::total() {
  Tally all;
  for_each_tie([&](const Tally& tie) { all.add(tie); });
  return all;
}

std::optional<double> BinaryMetrics::auc() {
  Tally above;
  double wins = 0;
  for_each_tie([&](const Tally& tie) {
    wins += tie.negative * (above.positive + tie.positive / 2);
    above.add(tie);
  });
  if (above.negative == 0 || above.positive == 0) return std::nullopt;
  return wins / above.negative / above.positive;
}

std::optional<double> BinaryMetrics::pr_auc() {
  Tally taken;
  double area = 0;
  for_each_tie([&](const Tally& tie) {
    taken.add(tie);
    if (tie.positive != 0) area += tie.positive * taken.positive / taken.weight();
  });
  if (taken.negative == 0 || taken.positive == 0) return std::nullopt;
  return area / taken.positive;
}

std::optional<double> BinaryMetrics::log_loss() {
  sort();
  double loss = 0;
  double weights = 0;
  for (const bool positive : {false, true}) {
    for (const auto [probability, weight] : scores(positive)) {
      loss -= weight * std::log(std::max(positive ? probability : 1 - probability, 1e-15));
      weights += weight;
    }
  }
  if (weights == 0) return std::nullopt;
  return loss / weights;
}

std::vector<BinaryMetrics::Tally> BinaryMetrics::ranges(int count) {
  const double enough = total().weight() / count;
  std::vector<Tally> all;
  double weight = 0;
  for_each_tie([&](const Tally& tie) {
    if (tie.weight() == 0) return;
    if (std::ssize(all) < count && weight >= enough * static_cast<double>(all.size()))
      all.emplace_back();
    all.back().add(tie);
    weight += tie.weight();
  });
  return all;
}

}  // namespace flotilla
