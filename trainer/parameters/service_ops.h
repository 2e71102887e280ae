// The ops by which a program reads parameters from its scope's ParameterService, and pushes
// gradients to it.
#pragma once

#include <optional>

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// Makes the block take the placed parameters from the service: its look-ups are merged and become
// `distributed_lookup_table`, and one `recv` brings the dense parameters that it reads. They are
// for a step of `program`, or without one, for evaluation.
void read_from_service(BlockDesc& block, const Placement& placement, std::optional<int> program);

// What a step sends, by the names of variables. StepResult explains the last two.
struct SentGradients {
  std::map<std::string, std::string> gradients;  // The keys are their parameters.
  // A variable with one row for each example. Without one, every trainer's step weighs the same.
  std::optional<std::string> batch = {};
  bool is_sum = false;
  std::vector<std::pair<Names, double>> clips = {};
};

// Returns the op that ends a step.
OpDesc send_op(int program, const SentGradients& sent);

void register_service_ops(OpRegistry& registry);

}  // namespace flotilla
