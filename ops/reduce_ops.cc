// The mean of all elements. A mean of nothing is 0, so an empty batch is harmless.
#include "flotilla/ops/layer_builder.h"
#include "flotilla/ops/op_families.h"
#include "flotilla/ops/typed_kernel.h"

namespace flotilla {
namespace {

void infer_mean(ShapeContext& context) {
  context.set_output("Out", {.dtype = context.float_input("X").dtype, .shape = {1}});
}

template <typename Device, typename T>
struct MeanKernel : Kernel {
  explicit MeanKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")) {}

  void run() override {
    const T* from = data<T>(x);
    const auto count = static_cast<T>(x.size());
    Device::reduce(1, 1, x.size(), overwrite<T>(out, {1}),
                   [=] FLOTILLA_HOST_DEVICE(int64_t i, int64_t) { return from[i] / count; });
  }

  const Tensor& x;
  Tensor& out;
};

template <typename Device, typename T>
struct MeanGradKernel : Kernel {
  explicit MeanGradKernel(const KernelContext& context)
      : x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override {
    const T* d = gradient_data<T>(out_gradient, {1});
    const auto count = static_cast<T>(x.size());
    T* to = overwrite_like<T>(x_gradient, x);
    Device::for_each(x.size(), [=] FLOTILLA_HOST_DEVICE(int64_t i) { to[i] = *d / count; });
  }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_reduce_ops(OpRegistry& registry) {
  registry.add({.type = "mean",
                .infer = infer_mean,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = float_kernel<MeanKernel>});
  registry.add({.type = "mean_grad", .kernel = float_kernel<MeanGradKernel>});
}

Variable layers::mean(const Variable& x) { return append_layer("mean", {{"X", {x}}}); }

}  // namespace flotilla
