// Translates row-major matrix products into the column-major calls that BLAS takes.
#pragma once

#include <cstdint>

#include "flotilla/runtime/cpu/operands.h"

namespace flotilla {

// The type of the factors, and how they are multiplied. Results are float32, except with kDouble.
enum class Arithmetic { kSingle, kTf32, kBfloat16, kDouble };

// A batch of `count` products c[m, n] = op(a)[m, k] op(b)[k, n], in the terms of BLAS. Element (i,
// j) of a stored matrix is at i + j * leading, and a stride leads from one product's matrix to the
// next.
struct BlasProduct {
  struct Factor {
    const void* elements;
    bool transposed;
    int leading;
    int64_t stride;
  };

  int count;
  int m;
  int n;
  int k;
  Factor a;
  Factor b;
  void* c;
  int c_leading;
  int64_t c_stride;
};

// Returns the BLAS call for `count` row-major products out[m, n] = a[m, k] b[k, n]. Throws if a
// size is too large for BLAS.
BlasProduct column_major(int64_t count, int64_t m, int64_t n, int64_t k, Operand<void> a,
                         Operand<void> b, void* out);

}  // namespace flotilla
