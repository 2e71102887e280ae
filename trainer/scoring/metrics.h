#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace flotilla {

// The quality of predicted probabilities for two classes. It keeps every score, at 8 bytes a row,
// so the AUC is exact.
class BinaryMetrics {
 public:
  void add(double probability, bool positive);

  int64_t rows() const { return std::ssize(scores_[0]) + std::ssize(scores_[1]); }
  std::span<const double> scores(bool positive) const { return scores_[positive ? 1 : 0]; }

  // The chance that a positive row outscores a negative one, with ties as a half. There is none
  // unless both classes are present.
  std::optional<double> auc();

  // The mean of -ln(the probability given to the true class), which is taken to be at least 1e-15.
  std::optional<double> log_loss() const;

 private:
  std::array<std::vector<double>, 2> scores_;
  double loss_sum_ = 0;
};

}  // namespace flotilla
