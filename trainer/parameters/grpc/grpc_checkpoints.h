#pragma once

#include "flotilla/trainer/parameters/grpc/step_exchange.h"

namespace flotilla {

// Makes the channel that sends a trainer's checkpoint requests to the servers. Both arguments must
// outlive it.
std::unique_ptr<CheckpointChannel> make_grpc_checkpoints(Communicator& servers,
                                                         const StepExchange& exchange);

}  // namespace flotilla
