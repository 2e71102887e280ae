// Converts the messages of the protocol's gRPC form.
#pragma once

#include "flotilla/deploy/serving/served_model.h"
#include "flotilla/generated/inference.pb.h"

namespace flotilla::serving {

// The result refers to the message.
Request request_in(const inference::InferRequest& message, const RequestLimits& limits);

// The outputs are always in their binary form.
void write_reply(const Reply& reply, inference::InferResponse& message);

void write_tensor_specs(const ServedModel& model, inference::ModelDescription& message);

}  // namespace flotilla::serving
