// The transpose2 op, which reorders a tensor's dimensions.
#include <algorithm>
#include <numeric>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/strided_view.h"

namespace flotilla {
namespace {

// Returns dims[order[i]] for each i. Throws unless `order` names each dimension once.
Shape permuted(const Shape& dims, const Shape& order) {
  Shape each_once(dims.size());
  std::iota(each_once.begin(), each_once.end(), 0);
  if (!std::ranges::is_permutation(order, each_once)) {
    fail_argument("{} is not an order of the dimensions of {}", shape_text(order),
                  shape_text(dims));
  }
  Shape result;
  for (const int64_t axis : order) result.push_back(dims[axis]);
  return result;
}

void infer_transpose(ShapeContext& context) {
  VarDesc out = context.input("X");
  expect_var(out.kind == VarKind::kTensor, out, "a dense tensor");
  const auto order = attr<Shape>(context.op(), "axis");
  out.shape = permuted(out.shape, order);
  if (order.empty() || order[0] != 0) out.lod_level = 0;
  context.set_output("Out", out);
}

// The gradient is the output's gradient, transposed by the inverse order.
std::vector<OpDesc> transpose_gradient(const GradientContext& context) {
  const auto order = attr<Shape>(context.op, "axis");
  Shape inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return {{"transpose2",
           {{"X", context.output_gradients("Out")}},
           {{"Out", context.input_gradients("X")}},
           {{"axis", inverse}}}};
}

template <typename Device, typename T>
struct TransposeKernel : Kernel {
  explicit TransposeKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")), order(attr<Shape>(context.op, "axis")) {}

  void run() override {
    const T* from = data<T>(x);
    T* to = overwrite<T>(out, permuted(x.shape(), order));
    if (!order.empty() && order[0] == 0) share_offsets(out, x);
    const Shape strides = permuted(StridedView::strides_of(x.shape()), order);
    copy_from_view<Device>(StridedView(out.shape(), strides, 0), from, to);
  }

  const Tensor& x;
  Tensor& out;
  Shape order;
};

}  // namespace

void register_transpose_op(TargetRegistry& registry) {
  registry.add({.type = "transpose2",
                .infer = infer_transpose,
                .gradient = transpose_gradient,
                .kernel = any_type_kernel<TransposeKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::transpose(const Variable& x, std::vector<int64_t> perm) {
  return append_layer("transpose2", {{"X", {x}}}, {{"axis", std::move(perm)}});
}
#endif

}  // namespace flotilla
