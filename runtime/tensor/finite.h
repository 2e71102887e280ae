#pragma once

#include <optional>

#include "flotilla/runtime/tensor.h"

namespace flotilla {

// The first element that is NaN or infinite, if there is one.
std::optional<double> first_non_finite(const Tensor& tensor);

}  // namespace flotilla
