// Arithmetic on shapes and types, shared by shape rules and kernels.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "flotilla/runtime/data_type.h"

namespace flotilla {

inline constexpr int64_t kUnknownDim = -1;
inline constexpr int64_t kMostElements = int64_t{1} << 40;

// Returns the product of `dims`, or kUnknownDim if one is unknown. Throws if the product is beyond
// kMostElements.
int64_t element_count(std::span<const int64_t> dims);

// Returns the product of dimensions [first, last), or by default of all from `first` on.
int64_t element_count(const Shape& shape, size_t first, size_t last = SIZE_MAX);

// These say whether two dimensions or shapes are equal, or could be once all sizes are known.
inline bool dims_agree(int64_t a, int64_t b) {
  return a == b || a == kUnknownDim || b == kUnknownDim;
}
bool shapes_agree(const Shape& a, const Shape& b);

// Says whether the first dimension is unknown, as that of a batch is.
inline bool has_any_rows(const Shape& shape) { return !shape.empty() && shape[0] == kUnknownDim; }

// Returns the index of `axis`, where a negative axis counts from the back. Throws if the shape has
// no such axis.
size_t resolve_axis(int64_t axis, const Shape& shape);

// A shape seen as [outer, length, inner], where `length` covers dimensions [first, last).
struct AxisView {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

inline AxisView view_around(const Shape& shape, size_t first, size_t last) {
  return {element_count(shape, 0, first), element_count(shape, first, last),
          element_count(shape, last)};
}

// Returns text such as "[-1, 16]".
std::string shape_text(const Shape& shape);

inline size_t element_size(DataType dtype) {
  return with_any_type(dtype, [](auto zero) { return sizeof zero; });
}

}  // namespace flotilla
