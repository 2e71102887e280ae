// The slice op, which copies a range of each of some dimensions out of a tensor.
#include <algorithm>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/strided_view.h"

namespace flotilla {
namespace {

// The part of a tensor that a slice selects: its shape, and the position of its first element.
struct SliceRegion {
  Shape shape;
  int64_t first_element = 0;

  StridedView view_into(const Shape& whole) const {
    return {shape, StridedView::strides_of(whole), first_element};
  }
};

// A slice op's attributes, checked against the declared shape of its input.
class SliceRanges {
 public:
  SliceRanges(const OpDesc& op, const Shape& shape)
      : starts_(attr<Shape>(op, "starts")), ends_(attr<Shape>(op, "ends")) {
    for (const int64_t axis : attr<Shape>(op, "axes")) {
      if (slices(resolve_axis(axis, shape))) fail_argument("axis {} is named twice", axis);
      axes_.push_back(resolve_axis(axis, shape));
    }
    for (const int64_t axis : attr<Shape>(op, "decrease_axis", {})) {
      if (!slices(resolve_axis(axis, shape)))
        fail_argument("axis {} is dropped but not sliced", axis);
      dropped_.push_back(static_cast<int64_t>(resolve_axis(axis, shape)));
    }
    if (starts_.size() != axes_.size() || ends_.size() != axes_.size()) {
      fail_argument("{} axes need as many starts and ends, but there are {} and {}", axes_.size(),
                    starts_.size(), ends_.size());
    }
  }

  bool slices(size_t axis) const { return std::ranges::count(axes_, axis) != 0; }

  // Returns the region's shape without the axes in decrease_axis, which must have a size of 1.
  Shape result_shape(const SliceRegion& region) const {
    Shape shape;
    for (int64_t axis = 0; axis < std::ssize(region.shape); ++axis) {
      if (std::ranges::count(dropped_, axis) == 0) {
        shape.push_back(region.shape[axis]);
      } else if (!dims_agree(region.shape[axis], 1)) {
        fail_argument("axis {} of {} cannot be dropped, as it is not 1", axis,
                      shape_text(region.shape));
      }
    }
    return shape.empty() ? Shape{1} : shape;
  }

  // Returns the region that the ranges select in a tensor of this shape. Positions beyond either
  // end are clamped.
  SliceRegion within(const Shape& whole) const {
    SliceRegion region{whole};
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int64_t size = whole.at(axes_[i]);
      if (size == kUnknownDim) continue;
      const auto position = [size](int64_t at) {
        return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
      };
      region.shape[axes_[i]] = std::max<int64_t>(position(ends_[i]) - position(starts_[i]), 0);
      region.first_element += position(starts_[i]) * element_count(whole, axes_[i] + 1);
    }
    return region;
  }

 private:
  std::vector<size_t> axes_;
  Shape starts_;
  Shape ends_;
  Shape dropped_;
};

void infer_slice(ShapeContext& context) {
  VarDesc out = context.input("Input");
  expect_var(out.kind == VarKind::kTensor, out, "a dense tensor");
  const SliceRanges ranges(context.op(), out.shape);
  out.shape = ranges.result_shape(ranges.within(out.shape));
  if (ranges.slices(0)) out.lod_level = 0;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct SliceKernel : Kernel {
  explicit SliceKernel(const KernelContext& context)
      : x(context.input("Input")),
        out(context.output("Out")),
        ranges(context.op, context.input_desc("Input").shape) {}

  void run() override {
    const SliceRegion region = ranges.within(x.shape());
    const T* from = data<T>(x);
    T* to = overwrite<T>(out, ranges.result_shape(region));
    if (!ranges.slices(0)) share_offsets(out, x);
    copy_from_view<Device>(region.view_into(x.shape()), from, to);
  }

  const Tensor& x;
  Tensor& out;
  SliceRanges ranges;
};

template <typename Device, typename T>
struct SliceGradKernel : Kernel {
  explicit SliceGradKernel(const KernelContext& context)
      : x(context.input("Input")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("Input@GRAD")),
        ranges(context.op, context.input_desc("Input").shape) {}

  void run() override {
    const SliceRegion region = ranges.within(x.shape());
    const T* from = gradient_data<T>(out_gradient, ranges.result_shape(region));
    T* to = overwrite_like<T>(x_gradient, x);
    fill_with_zeros<Device>(to, x.size());
    region.view_into(x.shape()).for_each<Device>(
        [=] FLOTILLA_DEVICE(int64_t i, int64_t at) { to[at] = from[i]; });
  }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
  SliceRanges ranges;
};

}  // namespace

void register_slice_ops(TargetRegistry& registry) {
  registry.add({.type = "slice",
                .infer = infer_slice,
                .gradient = gradient_op({"Input"}, {"Input"}),
                .kernel = any_type_kernel<SliceKernel>});
  registry.add({.type = "slice_grad", .kernel = float_kernel<SliceGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::slice(const Variable& x, std::vector<int64_t> axes, std::vector<int64_t> starts,
                       std::vector<int64_t> ends, std::vector<int64_t> decrease_axis) {
  return append_layer("slice", {{"Input", {x}}},
                      {{"axes", std::move(axes)},
                       {"starts", std::move(starts)},
                       {"ends", std::move(ends)},
                       {"decrease_axis", std::move(decrease_axis)}});
}
#endif

}  // namespace flotilla
