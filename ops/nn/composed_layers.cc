// Layers that need no op of their own.
#include <cmath>
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

Variable layers::prelu(const Variable& x, const Variable& slope) {
  const Variable negative_part = elementwise_min(x, fill_constant({}, x.dtype(), 0));
  const bool is_for_channels = element_count(slope.shape()) != 1 && slope.shape().size() == 1;
  return elementwise_add(relu(x), elementwise_mul(negative_part, slope, is_for_channels ? 1 : -1));
}

Variable layers::attention(const Variable& query, const Variable& key, const Variable& value,
                           const std::optional<Variable>& mask) {
  const Shape shape = key.shape();
  if (shape.empty() || shape.back() == kUnknownDim)
    fail_argument("attention's keys are {}, but they need a known width", shape_text(shape));
  const double factor = 1 / std::sqrt(static_cast<double>(shape.back()));
  const Variable scores = matmul(query, key, {.transpose_y = true, .alpha = factor});
  if (!mask) return matmul(softmax(scores), value);
  // An infinity would make NaNs of a query that may look at nothing.
  constexpr double kBelowAnyScore = -1e30;
  const Variable weights =
      softmax(where(*mask, scores, fill_constant({}, scores.dtype(), kBelowAnyScore)));
  return matmul(where(*mask, weights, fill_constant({}, scores.dtype(), 0)), value);
}

}  // namespace flotilla
