// Losses for labels between 0 and 1.
#include "flotilla/ops/layer_builder.h"
#include "flotilla/ops/op_families.h"
#include "flotilla/ops/scalar_math.h"
#include "flotilla/ops/typed_kernel.h"

namespace flotilla {
namespace {

void infer_with_logits(ShapeContext& context) {
  const VarDesc& x = context.float_input("X");
  const VarDesc& label = context.input_typed_as("Label", x);
  expect_var(shapes_agree(label.shape, x.shape), label,
             fmt::format("of the same shape as {}, {}", quote(x.name), describe(x)));
  context.set_output("Out", x);
}

template <typename T>
const T* labels_for(const Tensor& x, const Tensor& label) {
  expect_tensor(label, kDataTypeOf<T>, x.shape(), "the label");
  return data<T>(label);
}

template <typename Device, typename T>
struct WithLogitsKernel : Kernel {
  explicit WithLogitsKernel(const KernelContext& context)
      : x(context.input("X")), label(context.input("Label")), out(context.output("Out")) {}

  void run() override {
    const T* logits = data<T>(x);
    const T* y = labels_for<T>(x, label);
    T* to = overwrite_like<T>(out, x);
    Device::for_each(
        x.size(), [=] FLOTILLA_HOST_DEVICE(int64_t i) { to[i] = logistic_loss(logits[i], y[i]); });
  }

  const Tensor& x;
  const Tensor& label;
  Tensor& out;
};

template <typename Device, typename T>
struct WithLogitsGradKernel : Kernel {
  explicit WithLogitsGradKernel(const KernelContext& context)
      : x(context.input("X")),
        label(context.input("Label")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override {
    const T* logits = data<T>(x);
    const T* y = labels_for<T>(x, label);
    const T* d = gradient_data<T>(out_gradient, x.shape());
    T* to = overwrite_like<T>(x_gradient, x);
    Device::for_each(x.size(), [=] FLOTILLA_HOST_DEVICE(int64_t i) {
      to[i] = d[i] * (logistic(logits[i]) - y[i]);
    });
  }

  const Tensor& x;
  const Tensor& label;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_logistic_loss_ops(OpRegistry& registry) {
  registry.add({.type = "sigmoid_cross_entropy_with_logits",
                .infer = infer_with_logits,
                .gradient = gradient_op({"X", "Label"}, {"X"}),
                .kernel = float_kernel<WithLogitsKernel>});
  registry.add({.type = "sigmoid_cross_entropy_with_logits_grad",
                .kernel = float_kernel<WithLogitsGradKernel>});
}

Variable layers::sigmoid_cross_entropy_with_logits(const Variable& x, const Variable& label) {
  return append_layer("sigmoid_cross_entropy_with_logits", {{"X", {x}}, {"Label", {label}}});
}

}  // namespace flotilla
