#pragma once

#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Some rows of a table, such as an embedding's gradient.
struct SparseRows {
  Tensor ids = {};      // int64[n], all different.
  Tensor values = {};   // [n, width]: the row of each id.
  Tensor counts = {};   // In a gradient, int64[n]: how often each id occurred.
  double examples = 1;  // In a gradient, how many examples it comes from.
};

}  // namespace flotilla
