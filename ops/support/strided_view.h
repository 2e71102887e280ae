#pragma once

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/host_device.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

// Maps each element of a row-major array to a position in another array, as a slice or a transpose
// does. It is an immutable value without pointers, so a kernel can copy it to a device.
class StridedView {
 public:
  // Element (i, j, ...) of `shape` lies at start + i strides[0] + j strides[1] + ...
  StridedView(const Shape& shape, const Shape& strides, int64_t start)
      : rank_(std::max(static_cast<int>(shape.size()), 1)), start_(start) {
    if (rank_ > kMaxRank) {
      fail_argument("the shape {} has more than {} dimensions", shape_text(shape), kMaxRank);
    }
    for (size_t i = 0; i < shape.size(); ++i) {
      dims_[i] = shape[i];
      strides_[i] = strides[i];
    }
  }

  // Returns the strides of a whole row-major array.
  static Shape strides_of(const Shape& shape) {
    Shape strides(shape.size());
    for (size_t i = 0; i < shape.size(); ++i) strides[i] = element_count(shape, i + 1);
    return strides;
  }

  // Calls body(i, at) for each element, in any order. `i` is the element's row-major position in
  // the view, and `at` is its position in the other array.
  template <typename Device, typename Body>
  void for_each(Body body) const {
    int64_t rows = 1;
    for (int i = 0; i + 1 < rank_; ++i) rows *= dims_[i];
    const int64_t columns = dims_[rank_ - 1];
    const int64_t step = strides_[rank_ - 1];
    Device::for_each(rows, columns, [=, view = *this] FLOTILLA_DEVICE(int64_t r, int64_t c) {
      body(r * columns + c, view.row_start(r) + c * step);
    });
  }

 private:
  static constexpr int kMaxRank = 6;

  FLOTILLA_HOST_DEVICE int64_t row_start(int64_t row) const {
    int64_t at = start_;
    for (int i = rank_ - 2; i > 0; --i) {
      at += row % dims_[i] * strides_[i];
      row /= dims_[i];
    }
    return at + row * strides_[0];
  }

  int rank_;
  int64_t start_;
  int64_t dims_[kMaxRank] = {1};  // A single number is a row of one element.
  int64_t strides_[kMaxRank] = {};
};

// Copies the elements that `view` selects in `from` to the row-major array `to`.
template <typename Device, typename T>
void copy_from_view(const StridedView& view, const T* from, T* to) {
  view.for_each<Device>([=] FLOTILLA_DEVICE(int64_t i, int64_t at) { to[i] = from[at]; });
}

}  // namespace flotilla
