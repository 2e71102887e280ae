// The parts of the gather ops that the look-up op and the passes share.
#pragma once

#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

// A value in the attribute "columns" of scatter_rows. It says that the gradient has a row for each
// id, and not a row for each example.
inline constexpr int64_t kNotPooled = -1;

// The shape rule of an op that picks rows of `source`. It checks that `ids` is int64 [..., 1], and
// gives Out the shape [..., width of source].
void infer_rows(ShapeContext& context, const VarDesc& source, const VarDesc& ids);

}  // namespace flotilla
