// The reshape2 op, which gives a tensor's elements another shape without copying them.
#include <algorithm>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// Returns `wanted` with its 0s and its -1 filled in from the shape `from`. The -1 stays if the
// number of elements is not known yet.
Shape resolve_shape(const Shape& from, const Shape& wanted) {
  const auto fail_to_fit = [&] {
    fail_argument("{} cannot take the shape {}", shape_text(from), shape_text(wanted));
  };
  if (wanted.empty() || std::ranges::count(wanted, kUnknownDim) > 1) fail_to_fit();
  // A copied first dimension is left out of both sides, since it may be unknown or zero.
  const size_t first = wanted[0] == 0 ? 1 : 0;
  Shape shape = wanted;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && i >= from.size()) fail_to_fit();
    if (shape[i] == 0) shape[i] = from[i];
  }
  const int64_t elements = element_count(from, first);
  if (elements == kUnknownDim) return shape;
  const auto free =
      std::find(shape.begin() + static_cast<ptrdiff_t>(first), shape.end(), kUnknownDim);
  if (free != shape.end()) {
    *free = 1;
    *free = elements / element_count(shape, first);
  }
  if (element_count(shape, first) != elements) fail_to_fit();
  return shape;
}

void infer_reshape(ShapeContext& context) {
  VarDesc out = context.input("X");
  expect_var(out.kind == VarKind::kTensor, out, "a dense tensor");
  const Shape shape = resolve_shape(out.shape, attr<Shape>(context.op(), "shape"));
  if (element_count(shape, 1) != element_count(out.shape, 1)) out.lod_level = 0;
  out.shape = shape;
  context.set_output("Out", out);
}

struct ReshapeKernel : Kernel {
  explicit ReshapeKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        wanted(attr<Shape>(context.op, "shape")) {}

  void run() override { out = reshaped(x, resolve_shape(x.shape(), wanted)); }

  const Tensor& x;
  Tensor& out;
  Shape wanted;
};

struct ReshapeGradKernel : Kernel {
  explicit ReshapeGradKernel(const KernelContext& context)
      : x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override { x_gradient = reshaped(out_gradient, x.shape()); }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_reshape_ops(TargetRegistry& registry) {
  registry.add({.type = "reshape2",
                .infer = infer_reshape,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = make_kernel<ReshapeKernel>});
  registry.add({.type = "reshape2_grad", .kernel = make_kernel<ReshapeGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::reshape(const Variable& x, Shape shape) {
  return append_layer("reshape2", {{"X", {x}}}, {{"shape", std::move(shape)}});
}
#endif

}  // namespace flotilla
