// The parts of the gather ops that the look-up op and the passes share.
#pragma once

#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

// Throws unless `id` is the number of one of an embedding's rows.
inline void expect_row(int64_t id, int64_t rows) {
  if (id < 0 || id >= rows)
    fail_argument("the id {} is outside the embedding's range of 0 to {}", id, rows - 1);
}

// A value in the attribute "columns" of scatter_rows. It says that the gradient has a row for each
// id, and not a row for each example.
inline constexpr int64_t kNotPooled = -1;

// The shape rule of an op that picks rows of `source`. It checks that `ids` is int64 [..., 1], and
// gives Out the shape [..., width of source].
void infer_rows(ShapeContext& context, const VarDesc& source, const VarDesc& ids);

}  // namespace flotilla
