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

// Returns the op that ends a step. `gradients` maps parameters to theirs. `batch` names a variable
// with one row for each example; without one, every trainer's step weighs the same.
OpDesc send_op(int program, const std::map<std::string, std::string>& gradients,
               const std::optional<std::string>& batch);

void register_service_ops(OpRegistry& registry);

}  // namespace flotilla
