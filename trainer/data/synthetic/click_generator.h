#pragma once

#include <string>
#include <vector>

#include "flotilla/runtime/base/random.h"

namespace flotilla {

// Synthetic clicks in the criteo format. Each slot's ids follow Zipf's law with exponent 1.1.
// Labels are drawn from a hidden model, the same for every seed: a weight for each id and number,
// plus products of the ids' latent vectors, which a linear model cannot learn.
class ClickGenerator {
 public:
  struct Click {
    double probability;  // The hidden model's, which no predictor can beat.
    bool clicked;
  };

  explicit ClickGenerator(uint64_t seed);

  // Appends this row and its line ending to `text`.
  Click append_row(int64_t row, std::string& text) const;

 private:
  Random random_;
  std::vector<double> cumulative_;  // The chance of each id or a commoner one.
};

}  // namespace flotilla
