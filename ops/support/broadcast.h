// NumPy's broadcasting, for the ops that combine tensors of different shapes.
#pragma once

#include <vector>
#include "flotilla/ops/support/strided_view.h"
#include "flotilla/runtime/desc.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

// Lines up some operands. Each is repeated along its dimensions of size 1, whether they are
// declared so or have that size in one run only.
class Broadcast {
 public:
  // An operand of lower rank lines up with the result from `axis` on, or at the end if that is -1.
  explicit Broadcast(std::vector<Shape> declared, int64_t axis = -1);

  // Takes each operand's shape, in a run or as declared. Throws unless they fit each other.
  Shape result_shape(const std::vector<Shape>& shapes) const;

  // Declares a result with the type of the first operand, and its offsets unless it is repeated.
  VarDesc result_of(VarDesc first) const;

  // Returns whether an operand has an unknown dimension along which a run may have to repeat it.
  bool may_repeat_unknown_dim(size_t operand) const;

  // Returns the shape that any other operand had, in a run with a result of this shape.
  Shape shape_within(size_t operand, const Shape& result) const;

  // Returns an operand's shape `own` at the rank of the result, with a 1 wherever it is repeated.
  // Throws unless it can be repeated to `result`.
  Shape aligned(size_t operand, const Shape& own, const Shape& result) const;

  // Returns the operand repeated to the result's shape. If it has that shape, nothing is copied.
  template <typename Device, typename T>
  Tensor expand(size_t operand, const Tensor& tensor, const Shape& result) const {
    if (tensor.shape() == result) return tensor;
    const Shape own = aligned(operand, tensor.shape(), result);
    Shape strides = StridedView::strides_of(own);
    for (size_t i = 0; i < own.size(); ++i) strides[i] = own[i] == 1 ? 0 : strides[i];
    Tensor whole;
    copy_from_view<Device>(StridedView(result, strides, 0), data<T>(tensor),
                           overwrite<T>(whole, result));
    if (!result.empty() && starts_[operand] == 0 && own[0] == result[0])
      share_offsets(whole, tensor);
    return whole;
  }

  // Does the same for bools, which are on the host whatever the current device.
  Tensor expand_bools(size_t operand, const Tensor& tensor, const Shape& result) const;

  // Turns the gradient of what `expand` gave into that of the operand, which had `given` shape.
  template <typename Device, typename T>
  void add_up(size_t operand, const Shape& given, Tensor& gradient) const {
    if (gradient.shape() == given) return;
    Shape shape = gradient.shape();
    const Shape own = aligned(operand, given, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == own[axis]) continue;
      const AxisView view = view_around(shape, axis, axis + 1);
      shape[axis] = 1;
      const Tensor source = gradient;
      const T* from = data<T>(source);
      T* to = overwrite<T>(gradient, shape);
      Device::for_each(view.outer, view.inner, [=] FLOTILLA_DEVICE(int64_t o, int64_t i) {
        double sum = 0;
        for (int64_t k = 0; k < view.length; ++k)
          sum += from[(o * view.length + k) * view.inner + i];
        to[o * view.inner + i] = static_cast<T>(sum);
      });
    }
    if (given.size() != rank_) gradient = reshaped(gradient, given);
  }

 private:
  [[noreturn]] static void fail_to_fit(const std::vector<Shape>& shapes);

  std::vector<Shape> declared_;
  size_t rank_ = 0;
  std::vector<size_t>
      starts_;  // The dimension of the result that each operand's first lines up with.
};

}  // namespace flotilla
