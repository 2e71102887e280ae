// The expand_v2 op, which repeats a tensor along its dimensions of 1 and along new first ones.
#include "flotilla/ops/support/broadcast.h"
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/shape_attribute.h"

namespace flotilla {
namespace {

// The attribute's -1 keeps a dimension of X, so as an operand it is a 1.
Shape target_of(const Shape& given, Shape sizes) {
  for (size_t i = 0; i < given.size(); ++i) sizes[i] = given[i] == kUnknownDim ? 1 : sizes[i];
  return sizes;
}

Broadcast expansion_of(const Shape& x, const ShapeAttribute& shape) {
  return Broadcast({x, target_of(shape.given(), shape.declared())});
}

void infer_expand(ShapeContext& context) {
  const VarDesc& x = context.input("X");
  expect_var(x.kind == VarKind::kTensor, x, "a dense tensor");
  context.set_output("Out", expansion_of(x.shape, ShapeAttribute(context)).result_of(x));
}

template <typename Device, typename T>
struct ExpandKernel : Kernel {
  explicit ExpandKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        shape(context),
        broadcast(expansion_of(context.input_desc("X").shape, shape)) {}

  void run() override {
    const Shape target = target_of(shape.given(), shape.current());
    out = broadcast.expand<Device, T>(0, x, broadcast.result_shape({x.shape(), target}));
  }

  const Tensor& x;
  Tensor& out;
  ShapeAttribute shape;
  Broadcast broadcast;
};

template <typename Device, typename T>
struct ExpandGradKernel : Kernel {
  explicit ExpandGradKernel(const KernelContext& context)
      : x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")),
        broadcast(expansion_of(context.output_desc("X@GRAD").shape, ShapeAttribute(context))) {}

  void run() override {
    x_gradient = out_gradient;
    broadcast.add_up<Device, T>(0, x.shape(), x_gradient);
  }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
  Broadcast broadcast;
};

}  // namespace

void register_expand_op(TargetRegistry& registry) {
  registry.add({.type = "expand_v2",
                .infer = infer_expand,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = any_type_kernel<ExpandKernel>});
  registry.add({.type = "expand_v2_grad", .kernel = float_kernel<ExpandGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::expand(const Variable& x, const Sizes& shape) {
  if (shape.size() < x.shape().size())
    fail_argument("{} cannot be expanded to {} dimensions", shape_text(x.shape()), shape.size());
  return append_sized_layer("expand_v2", {{"X", {x}}}, shape);
}

Variable layers::tile(Variable x, const Sizes& repeat_times) {
  while (x.shape().size() < repeat_times.size()) x = unsqueeze(x, {0});
  int axis = static_cast<int>(x.shape().size() - repeat_times.size()) - 1;
  for (const Size& times : repeat_times) {
    ++axis;
    if (const auto* count = std::get_if<int64_t>(&times)) {
      if (*count < 1) fail_argument("tile cannot repeat a dimension {} times", *count);
      if (*count == 1) continue;
    }
    const bool needs_own_axis = x.shape()[axis] != 1;
    if (needs_own_axis) x = unsqueeze(x, {axis});
    Sizes shape(x.shape().size(), kUnknownDim);
    shape[axis] = times;
    x = expand(x, shape);
    if (needs_own_axis) x = flatten(x, axis, axis + 1);
  }
  return x;
}
#endif

}  // namespace flotilla
