#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "flotilla/ops/optimizer.h"

namespace flotilla {

// Something an optimizer remembers about a parameter.
struct OptimizerState {
  const char* slot;  // The op reads this slot, and writes it with "Out" appended.
  const char* name;  // Its variable is "<parameter>_<name>_0".
  bool per_element;  // Otherwise it is one number. A table keeps per-element state in its rows.
};

// All that distinguishes one optimizer's ops from another's.
struct Optimizer::Recipe {
  std::string op_type;
  double learning_rate;
  Attributes attrs = {};
  std::vector<std::pair<OptimizerState, double>> states = {};  // With their initial values.
};

// The attribute that ties an op to the parameter it helps to update: {parameter, gradient}.
inline constexpr const char* kUpdatedPair = "op_role_var";

// A smaller epsilon is zero in float32, and a zero gradient would then give 0 / 0.
inline constexpr double kLeastEpsilon = 1e-37;

// Throws unless low <= value < high.
void expect_option(const char* name, double value, double low, double high = HUGE_VAL);

}  // namespace flotilla
