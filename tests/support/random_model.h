#pragma once

#include <random>

#include "flotilla/tests/support/testing.h"

namespace flotilla {

// Builds a float64 model of randomly chosen layers in the default programs. Its loss is a mean over
// examples, and the same seed gives the same model. It is not thread-safe.
class RandomModel {
 public:
  explicit RandomModel(uint64_t seed);

  // Returns a random choice of optimizer, learning-rate schedule, regulariser and clipping by
  // value.
  Optimizer optimizer();

  // Returns a feed of `count` rows, starting at row `first`. A row's values depend only on its
  // number, so tests can divide the same rows into batches in different ways.
  static Feed rows(int first, int count);

  const Variable& output() const { return activations_.back(); }
  const Variable& loss() const { return loss_; }

 private:
  int64_t random_below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  ParamAttr random_parameter_attr();
  Variable add_pooled_lookup();
  Variable add_random_layer(const Variable& x);

  // Adds all the layers, and returns the loss.
  Variable build();

  std::mt19937_64 random_;
  std::vector<Variable> activations_;  // The layers' outputs so far, each of the shape [-1, width].
  Variable loss_;
};

}  // namespace flotilla
