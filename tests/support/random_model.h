#pragma once

#include <random>

#include "flotilla/tests/support/testing.h"

namespace flotilla {

// A float64 model of random layers in the default programs, whose loss is a mean over examples.
class RandomModel {
 public:
  explicit RandomModel(uint64_t seed);

  // A random optimizer, schedule, regulariser and clipping by value.
  Optimizer optimizer();

  // The same row always has the same values.
  static Feed rows(int first, int count);

  const Variable& output() const { return nodes_.back(); }
  const Variable& loss() const { return loss_; }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  ParamAttr parameter();
  Variable pooled_lookup();
  Variable layer_over(const Variable& x);
  Variable build();

  std::mt19937_64 random_;
  std::vector<Variable> nodes_;  // Each is [-1, width].
  Variable loss_;
};

}  // namespace flotilla
