#pragma once

#include <vector>

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

inline constexpr int kProtocolVersion = 6;

// What a trainer and a server exchange. proto/rpc.proto says which tensors go with each body.
struct Message {
  proto::Envelope envelope;
  std::vector<Tensor> tensors;
  bool came_through_shared_memory = false;
};

}  // namespace flotilla
