#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace flotilla {

// Returns the log loss of always predicting `rate`, on rows of which that share is positive.
double binary_entropy(double rate);

// The quality of predicted probabilities for two classes. It keeps every row's score and weight, so
// the metrics are exact, and do not depend on the order of the rows.
class BinaryMetrics {
 public:
  struct Score {
    auto operator<=>(const Score&) const = default;

    double probability;
    double weight;
  };

  // The rows that have one probability, or a range of them. Each field adds up their weights.
  struct Tally {
    double weight() const { return negative + positive; }
    void add(const Tally& other);

    double negative = 0;
    double positive = 0;
    double predicted = 0;  // Each weight times its row's probability.
  };

  void add(double probability, bool positive, double weight = 1);

  // Multiplies the weights of the negative rows so far.
  void weigh_negatives(double factor);

  int64_t rows() const { return std::ssize(scores_[0]) + std::ssize(scores_[1]); }
  std::span<const Score> scores(bool positive) const { return scores_[positive ? 1 : 0]; }
  Tally total();

  // The chance that a positive row outscores a negative one, with ties as a half. There is none
  // unless both classes are present.
  std::optional<double> auc();

  // The area under the curve of precision over recall, as the average precision.
  std::optional<double> pr_auc();

  // The mean of -ln(the probability given to the true class), which is taken to be at least 1e-15.
  std::optional<double> log_loss();

  // Cuts the rows into at most `count` ranges of about equal weight, the highest scores first.
  std::vector<Tally> ranges(int count);

 private:
  // Calls visit(tally) for each distinct probability, from the highest down.
  template <typename Visit>
  void for_each_tie(Visit visit);
  void sort();

  std::array<std::vector<Score>, 2> scores_;
  bool is_sorted_ = true;
};

}  // namespace flotilla
