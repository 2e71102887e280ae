#pragma once

#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/store/parameter_store.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// The op that is all of a server's first block. It returns when every trainer has stopped.
OpDesc listen_and_serv_op(const Job& job, int server_index, const StoreSpec& spec);

// Reads the StoreSpec back from such an op.
StoreSpec store_spec_of(const OpDesc& op);

void register_listen_and_serv_op(OpRegistry& registry);

}  // namespace flotilla
