// Carries bytes in a tensor, so that collectives and messages can send text of any length.
#pragma once

#include <string_view>

#include "flotilla/runtime/tensor.h"

namespace flotilla {

Tensor tensor_of_bytes(std::string_view bytes);

// Returns a view into such a tensor. Throws kBadData if `tensor_of_bytes` cannot have made it.
std::string_view bytes_in_tensor(const Tensor& tensor);

}  // namespace flotilla
