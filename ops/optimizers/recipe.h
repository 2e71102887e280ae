#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "flotilla/ops/optimizer.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// Something an optimizer remembers about a parameter.
// A state that is not per element is a power, such as Adam's beta^t. Paddle advances a table's
// before using it, so ours start one factor ahead. This attribute of the variable gives that
// factor.
inline constexpr const char* kLeadOverPaddle = "lead_over_paddle";

struct OptimizerState {
  const char* slot;  // The op reads this slot, and writes it with "Out" appended.
  const char* name;  // Its variable is "<parameter>_<name>_0".
  bool per_element;  // Otherwise it is one number. A table keeps per-element state in its rows.
};

// All that distinguishes one optimizer's ops from another's.
struct Optimizer::Recipe {
  template <typename Options>
  Recipe(std::string type, const Options& options, Attributes op_attrs = {},
         std::vector<std::pair<OptimizerState, double>> initial_states = {})
      : op_type(std::move(type)),
        learning_rate(options.learning_rate),
        regularization(options.regularization),
        grad_clip(options.grad_clip),
        attrs(std::move(op_attrs)),
        states(std::move(initial_states)) {}

  std::string op_type;
  LearningRate learning_rate;
  Regularizer regularization;
  GradientClip grad_clip;
  Attributes attrs;
  std::vector<std::pair<OptimizerState, double>> states;  // With their initial values.
};

// The attribute that ties an op to the parameter it helps to update: {parameter, gradient}. Such
// ops move to the servers, and so do those whose role is the learning rate.
inline constexpr const char* kUpdatedPair = "op_role_var";

// Maps each parameter that the block updates to its gradient.
std::map<std::string, std::string> trained_parameters(const BlockDesc& block);

// A smaller epsilon is zero in float32, and a zero gradient would then give 0 / 0.
inline constexpr double kLeastEpsilon = 1e-37;

// {"l1", "l2"}. Throws if one is negative.
Attributes attributes_of(const Regularizer& regularizer);

// Throws unless low <= value < high.
void expect_option(const char* name, double value, double low, double high = HUGE_VAL);

}  // namespace flotilla
