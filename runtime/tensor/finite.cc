#include "flotilla/runtime/tensor/finite.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

std::optional<double> first_non_finite(const Tensor& tensor) {
  if (tensor.dtype() == kInt64) return std::nullopt;
  return with_float_type(tensor.dtype(), [&]<typename T>(T) -> std::optional<double> {
    const auto is_bad = [](T x) { return !(std::abs(x) <= std::numeric_limits<T>::max()); };
    const std::span<const T> values = tensor.values<T>();
    // With no early exit, this loop is vectorised.
    int any = 0;
    for (const T x : values) any |= is_bad(x) ? 1 : 0;
    if (any == 0) return std::nullopt;
    return *std::ranges::find_if(values, is_bad);
  });
}

}  // namespace flotilla
