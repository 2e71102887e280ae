#pragma once

#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

// In scatter_rows's `columns`: the gradient has a row for each id, and not for each example.
inline constexpr int64_t kNotPooled = -1;

// Out = rows of `source`, for ids or indices of [..., 1].
void infer_rows(ShapeContext& context, const VarDesc& source, const VarDesc& ids);

}  // namespace flotilla
