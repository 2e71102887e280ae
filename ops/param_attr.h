#pragma once

#include <optional>
#include <string>

#include "flotilla/ops/initializer.h"

namespace flotilla {

// Adds l1 sign(w) + l2 w to a parameter's gradient. In a table, only for the step's rows.
struct Regularizer {
  double l1 = 0;
  double l2 = 0;
};

struct ParamAttr {
  std::string name = {};  // Parameters of one name are one parameter. By default it is made up.
  Initializer initializer = {};
  double learning_rate = 1;                     // Multiplies the optimizer's.
  std::optional<Regularizer> regularizer = {};  // Replaces the optimizer's.
  bool trainable = true;
};

}  // namespace flotilla
