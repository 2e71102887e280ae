#include "flotilla/runtime/tensor/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

int64_t element_count(std::span<const int64_t> dims) {
  // Zeros are left out of the limit, so that no part of a valid shape can overflow either.
  int64_t product = 1;
  bool unknown = false;
  bool empty = false;
  for (const int64_t dim : dims) {
    unknown |= dim == kUnknownDim;
    empty |= dim == 0;
    if (dim < kUnknownDim) {
      fail_argument("the shape [{}] has a negative dimension", fmt::join(dims, ", "));
    }
    if (dim > 0 && (__builtin_mul_overflow(product, dim, &product) || product > kMostElements)) {
      fail_argument("the shape [{}] is past the limit of 2^40 elements", fmt::join(dims, ", "));
    }
  }
  if (unknown) return kUnknownDim;
  return empty ? 0 : product;
}

int64_t element_count(const Shape& shape, size_t first, size_t last) {
  last = std::min(last, shape.size());
  first = std::min(first, last);
  return element_count(std::span(shape).subspan(first, last - first));
}

bool shapes_agree(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, dims_agree); }

size_t resolve_axis(int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) {
    fail_argument("axis {} is outside the shape {}", axis, shape_text(shape));
  }
  return axis < 0 ? axis + rank : axis;
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string_view dtype_name(DataType dtype) {
  constexpr std::array kNames = {"float32", "float64", "int64", "int32", "bool"};
  return kNames.at(static_cast<size_t>(dtype));
}

DataType parse_dtype(std::string_view name) {
  for (const DataType dtype : {kFloat32, kFloat64, kInt64, kInt32, kBool}) {
    if (name == dtype_name(dtype)) return dtype;
  }
  fail_argument("the type {} is not float32, float64, int64, int32 or bool", quote(name));
}

}  // namespace flotilla
