// The softmax op, which turns scores into probabilities along one dimension.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/scalar_math.h"

namespace flotilla {
namespace {

size_t softmax_axis(const OpDesc& op, const Shape& shape) {
  return resolve_axis(attr<int64_t>(op, "axis", -1), shape);
}

void infer_softmax(ShapeContext& context) {
  softmax_axis(context.op(), context.float_input("X").shape);
  context.set_output("Out", context.float_input("X"));
}

template <typename Device, typename T>
struct SoftmaxKernel : Kernel {
  explicit SoftmaxKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        axis(softmax_axis(context.op, context.input_desc("X").shape)) {}

  void run() override {
    const AxisView view = view_around(x.shape(), axis, axis + 1);
    const T* from = data<T>(x);
    T* to = overwrite_like<T>(out, x);
    Device::for_each(view.outer, view.inner, [=] FLOTILLA_DEVICE(int64_t o, int64_t i) {
      const int64_t first = o * view.length * view.inner + i;
      const LogSumExp<T> total(from + first, view.length, view.inner);
      for (int64_t k = 0, at = first; k < view.length; ++k, at += view.inner)
        to[at] = std::exp(total.log_softmax(from[at]));
    });
  }

  const Tensor& x;
  Tensor& out;
  size_t axis;
};

template <typename Device, typename T>
struct SoftmaxGradKernel : Kernel {
  explicit SoftmaxGradKernel(const KernelContext& context)
      : out(context.input("Out")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")),
        axis(softmax_axis(context.op, context.input_desc("Out").shape)) {}

  void run() override {
    const AxisView view = view_around(out.shape(), axis, axis + 1);
    const T* p = data<T>(out);
    const T* d = gradient_data<T>(out_gradient, out.shape());
    T* to = overwrite_like<T>(x_gradient, out);
    Device::for_each(view.outer, view.inner, [=] FLOTILLA_DEVICE(int64_t o, int64_t i) {
      const int64_t first = o * view.length * view.inner + i;
      T expected = 0;
      for (int64_t k = 0, at = first; k < view.length; ++k, at += view.inner)
        expected += p[at] * d[at];
      for (int64_t k = 0, at = first; k < view.length; ++k, at += view.inner)
        to[at] = p[at] * (d[at] - expected);
    });
  }

  const Tensor& out;
  const Tensor& out_gradient;
  Tensor& x_gradient;
  size_t axis;
};

}  // namespace

void register_softmax_ops(TargetRegistry& registry) {
  registry.add({.type = "softmax",
                .infer = infer_softmax,
                .gradient = gradient_op({"Out"}, {"X"}),
                .kernel = float_kernel<SoftmaxKernel>});
  registry.add({.type = "softmax_grad", .kernel = float_kernel<SoftmaxGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::softmax(const Variable& x, int axis) {
  return append_layer("softmax", {{"X", {x}}}, {{"axis", int64_t{axis}}});
}
#endif

}  // namespace flotilla
