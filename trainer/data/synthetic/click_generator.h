#pragma once

#include <string>
#include <vector>

#include "flotilla/runtime/base/random.h"

namespace flotilla {

// Generates synthetic clicks in the criteo format. Each slot's ids follow Zipf's law with exponent
// 1.1. Labels are drawn from a hidden model, which is the same for every seed. That model has a
// weight for each id and number, plus products of the ids' latent vectors, which a linear model
// cannot learn. A generator never changes, so any thread may use it.
class ClickGenerator {
 public:
  struct Click {
    double probability;  // The hidden model's probability, which no predictor can beat.
    bool clicked;
  };

  explicit ClickGenerator(uint64_t seed);

  // Appends the row of this number, with its line ending, to `text`.
  Click append_row(int64_t row, std::string& text) const;

 private:
  Random random_;
  std::vector<double> cumulative_;  // The chance of each id or a commoner one.
};

}  // namespace flotilla
