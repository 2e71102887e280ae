#pragma once

#include <vector>

#include "flotilla/runtime/program.h"

namespace flotilla {

// A trainable parameter, and the variable that holds its gradient.
struct ParameterGradient {
  Variable parameter;
  Variable gradient;
};

// Appends the ops that compute the gradient of `loss`, a single number, to its program. The
// gradient of a variable "x" is named "x@GRAD". Returns the parameters that the loss depends on,
// sorted by name. If this throws, the program is left as it was.
std::vector<ParameterGradient> backward(const Variable& loss);

}  // namespace flotilla
