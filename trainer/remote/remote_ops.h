// The ops by which a trainer reads from and writes to the servers.
#pragma once

#include "flotilla/runtime/op_registry.h"
#include "flotilla/trainer/remote/placement.h"

namespace flotilla {

// Makes the block take the placed parameters from the servers: its look-ups are merged and become
// `distributed_lookup_table`, and one `recv` brings the dense parameters that it reads.
void read_from_servers(BlockDesc& block, const Placement& placement);

// The op that ends a step. `batch` names a variable with one row for each example; without one,
// every trainer's step weighs the same.
OpDesc send_op(const Names& parameters, const Names& gradients, const Names& batch);

void register_remote_ops(OpRegistry& registry);

}  // namespace flotilla
