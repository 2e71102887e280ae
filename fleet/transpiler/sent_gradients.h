#pragma once

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/trainer/parameters/service_ops.h"

namespace flotilla {

// Returns what a trainer sends for a step of this single-machine block. Where sync trainers combine
// their gradients, those are sent unclipped, with the clips that the servers must apply. Throws if
// the combined gradients would not be those of the joined batches.
SentGradients gradients_to_send(const JobPlan& plan, const BlockDesc& block);

}  // namespace flotilla
