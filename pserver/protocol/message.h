#pragma once

#include <vector>

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

inline constexpr int kProtocolVersion = 7;

// What a trainer and a server exchange. proto/rpc.proto says which tensors go with each body.
struct Message {
  proto::Envelope envelope;
  std::vector<Tensor> tensors;
  bool came_through_shared_memory = false;
};

// Returns whether a trainer that has sent this request waits for an answer.
inline bool expects_answer(const proto::Envelope& request) {
  return !request.has_push() && !request.has_clip() && !request.has_position_report() &&
         !request.has_written_parts();
}

}  // namespace flotilla
