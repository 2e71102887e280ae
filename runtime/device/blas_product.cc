#include "flotilla/runtime/device/blas_product.h"

#include <climits>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

// BLAS sees each row-major matrix as its transpose, and the transpose of a b is b' a'. So the
// factors are swapped, and each keeps its own flag.
BlasProduct column_major(int64_t count, int64_t m, int64_t n, int64_t k, Operand<void> a,
                         Operand<void> b, void* out) {
  if (std::max({count, m, n, k}) > INT_MAX) {
    fail_argument("{} products of [{}, {}] by [{}, {}] have a size beyond a GPU's limit of {}",
                  count, m, k, k, n, INT_MAX);
  }
  const auto leading = [](int64_t stored_columns) {
    return static_cast<int>(std::max<int64_t>(stored_columns, 1));
  };
  return {.count = static_cast<int>(count),
          .m = static_cast<int>(n),
          .n = static_cast<int>(m),
          .k = static_cast<int>(k),
          .a = {b.elements, b.transposed, leading(b.transposed ? k : n), b.stride},
          .b = {a.elements, a.transposed, leading(a.transposed ? m : k), a.stride},
          .c = out,
          .c_leading = leading(n),
          .c_stride = m * n};
}

}  // namespace flotilla
