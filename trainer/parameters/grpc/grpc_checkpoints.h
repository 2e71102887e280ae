#pragma once

#include "flotilla/trainer/parameters/grpc/step_exchange.h"

namespace flotilla {

// It is called once every server has shown that it sees the folder of this lease.
using LeaseListener = std::function<void(const proto::LeaseId&)>;

// Makes the channel that sends a trainer's checkpoint requests to the servers. Both arguments must
// outlive it.
std::unique_ptr<CheckpointChannel> make_grpc_checkpoints(Communicator& servers,
                                                         const StepExchange& exchange,
                                                         LeaseListener on_lease);

}  // namespace flotilla
