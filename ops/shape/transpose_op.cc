// Reordering dimensions.
#include <algorithm>
#include <numeric>

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/strided_view.h"
#include "flotilla/ops/support/typed_kernel.h"

namespace flotilla {
namespace {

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
  if (order[0] != 0) out.lod_level = 0;
  context.set_output("Out", out);
}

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
    if (order[0] == 0) share_offsets(out, x);
    StridedView(out.shape(), permuted(StridedView::strides_of(x.shape()), order), 0)
        .for_each<Device>([=] FLOTILLA_DEVICE(int64_t i, int64_t at) { to[i] = from[at]; });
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
