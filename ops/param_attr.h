// The options that a layer takes for each of its parameters.
#pragma once

#include <optional>
#include <string>

#include "flotilla/ops/initializer.h"

namespace flotilla {

// Adds l1 * sign(w) + l2 * w to the gradient of each weight w. In a table, it applies only to the
// rows that the step trains.
struct Regularizer {
  double l1 = 0;
  double l2 = 0;
};

// Says how one parameter is named, initialised and trained.
struct ParamAttr {
  // Layers that give the same name share one parameter. If the name is empty, the layer generates
  // one, such as "fc_0.w_0". A later use of a name may leave the other options out or repeat them,
  // and throws if it gives different ones.
  std::string name = {};
  // Replaces the layer's default initializer.
  Initializer initializer = {};
  // Multiplies the optimizer's learning rate for this parameter.
  double learning_rate = 1;
  // Replaces the optimizer's regularizer for this parameter.
  std::optional<Regularizer> regularizer = {};
  // If false, the parameter gets no gradient and is never updated.
  bool trainable = true;
};

}  // namespace flotilla
