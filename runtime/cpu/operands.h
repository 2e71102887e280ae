// What the primitives of every device take.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "flotilla/runtime/base/host_device.h"

namespace flotilla {

// A row-major matrix as a product uses it: `transposed` says that memory holds its transpose.
template <typename T>
struct Operand {
  const T* elements;
  bool transposed = false;
  int64_t stride = 0;  // In a batch of products, from each one's matrix to the next.
};

// Says which rows of a matrix belong to each example: index[offsets[e] : offsets[e + 1]], less any
// that are negative. Primitives are given both lists in host memory.
struct Bags {
  const int64_t* index = nullptr;    // If it is null, the index is 0, 1, 2, ...
  const int64_t* offsets = nullptr;  // If it is null, each bag has one member.

  FLOTILLA_HOST_DEVICE int64_t start(int64_t example) const {
    return offsets != nullptr ? offsets[example] : example;
  }
  FLOTILLA_HOST_DEVICE int64_t row(int64_t at) const { return index != nullptr ? index[at] : at; }
};

template <typename T>
struct BaggedRows {
  const T* rows;
  int64_t width;
  Bags bags;
};

// Rows that are `stride` apart: one for each bag, or else one for each of the bags' members.
template <typename T>
struct ScatteredRows {
  const T* rows;
  int64_t stride;
  bool is_for_each_bag;
  Bags bags;
  int64_t bag_count;
};

// Rounds to the nearest bfloat16, with ties to even. A NaN stays a NaN.
FLOTILLA_HOST_DEVICE inline uint16_t bfloat16_bits(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return (is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// In a smaller product, rounding the factors costs more than bfloat16 saves.
inline bool gains_from_bfloat16(int64_t m, int64_t n, int64_t k) {
  return std::min({m, n, k}) >= 64;
}

}  // namespace flotilla
