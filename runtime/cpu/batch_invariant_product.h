// The matrix product that scoring uses.
#pragma once

#include <cstdint>

#include "flotilla/runtime/cpu/operands.h"

namespace flotilla {

// Computes out[m, n] = a[m, k] b[k, n], for float or double.
//
// oneDNN and Eigen sum an element in an order that depends on its place in the result. Here each
// element is the plain sum of its k rounded products, from first to last. A row's bits therefore
// depend neither on the other rows nor on the instruction set.
template <typename T>
void batch_invariant_product(int64_t m, int64_t n, int64_t k, Operand<T> a, Operand<T> b, T* out);

}  // namespace flotilla
