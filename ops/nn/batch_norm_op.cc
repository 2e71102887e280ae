// The batch_norm op, which standardises each channel over the batch, and keeps moving averages of
// the channels' means and variances for testing.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/option_checks.h"

namespace flotilla {
namespace {

size_t channel_axis(const OpDesc& op, const Shape& shape) {
  if (shape.size() < 2) fail_argument("{} has no channels", shape_text(shape));
  return attr<std::string>(op, "data_layout", "NCHW") == "NHWC" ? shape.size() - 1 : 1;
}

void infer_batch_norm(ShapeContext& context) {
  const VarDesc& x = context.float_input("X");
  const int64_t channels = x.shape[channel_axis(context.op(), x.shape)];
  for (const char* slot : {"Scale", "Bias", "Mean", "Variance"}) {
    const VarDesc& var = context.input_typed_as(slot, x);
    expect_var(shapes_agree(var.shape, {channels}), var, "one number for each channel");
  }
  context.set_output("Y", x);
  context.set_output_in_place("MeanOut", "Mean");
  context.set_output_in_place("VarianceOut", "Variance");
}

// What the op and its gradient op share.
template <typename Device, typename T>
struct ChannelKernel : Kernel {
  explicit ChannelKernel(const KernelContext& context)
      : x(context.input("X")),
        scale(context.input("Scale")),
        mean(context.input("Mean")),
        variance(context.input("Variance")),
        axis(channel_axis(context.op, context.input_desc("X").shape)),
        epsilon(static_cast<T>(attr(context.op, "epsilon", 1e-5))),
        uses_batch(!attr(context.op, "is_test", false) &&
                   !attr(context.op, "use_global_stats", false)) {}

  // Sets `view`, and the two tensors that hold the statistics to standardise by.
  void find_statistics() {
    view = view_around(x.shape(), axis, axis + 1);
    expect_tensor(scale, kDataTypeOf<T>, {view.length}, "the scale");
    if (!uses_batch) {
      used_mean = mean;
      used_variance = variance;
      return;
    }
    const T* from = data<T>(x);
    const auto count = static_cast<T>(view.outer * view.inner);
    T* centre = overwrite<T>(used_mean, {view.length});
    Device::reduce(view.outer, view.length, view.inner, centre,
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t) { return from[i] / count; });
    Device::reduce(view.outer, view.length, view.inner, overwrite<T>(used_variance, {view.length}),
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t c) {
                     return (from[i] - centre[c]) * (from[i] - centre[c]) / count;
                   });
  }

  const Tensor& x;
  const Tensor& scale;
  const Tensor& mean;
  const Tensor& variance;
  size_t axis;
  T epsilon;
  bool uses_batch;
  AxisView view = {};
  Tensor used_mean;
  Tensor used_variance;
};

template <typename Device, typename T>
struct BatchNormKernel : ChannelKernel<Device, T> {
  explicit BatchNormKernel(const KernelContext& context)
      : ChannelKernel<Device, T>(context),
        bias(context.input("Bias")),
        out(context.output("Y")),
        moving_mean(context.output("MeanOut")),
        moving_variance(context.output("VarianceOut")),
        momentum(static_cast<T>(attr(context.op, "momentum", 0.9))) {}

  void run() override {
    this->find_statistics();
    const AxisView shape = this->view;
    const T* from = data<T>(this->x);
    const T* centre = data<T>(this->used_mean);
    const T* spread = data<T>(this->used_variance);
    const T* factor = data<T>(this->scale);
    const T* shift = data<T>(bias);
    const T least = this->epsilon;
    T* to = overwrite_like<T>(out, this->x);
    Device::for_each(out.size(), [=] FLOTILLA_DEVICE(int64_t i) {
      const int64_t c = i / shape.inner % shape.length;
      to[i] = (from[i] - centre[c]) / std::sqrt(spread[c] + least) * factor[c] + shift[c];
    });
    if (!this->uses_batch || out.size() == 0) return;
    T* means = mutable_data<T>(moving_mean);
    T* variances = mutable_data<T>(moving_variance);
    const T kept = momentum;
    Device::for_each(shape.length, [=] FLOTILLA_DEVICE(int64_t c) {
      means[c] = kept * means[c] + (1 - kept) * centre[c];
      variances[c] = kept * variances[c] + (1 - kept) * spread[c];
    });
  }

  const Tensor& bias;
  Tensor& out;
  Tensor& moving_mean;
  Tensor& moving_variance;
  T momentum;
};

template <typename Device, typename T>
struct BatchNormGradKernel : ChannelKernel<Device, T> {
  explicit BatchNormGradKernel(const KernelContext& context)
      : ChannelKernel<Device, T>(context),
        out_gradient(context.input("Y@GRAD")),
        x_gradient(context.optional_output("X@GRAD")),
        scale_gradient(context.optional_output("Scale@GRAD")),
        bias_gradient(context.optional_output("Bias@GRAD")) {}

  void run() override {
    this->find_statistics();
    const AxisView shape = this->view;
    const T* from = data<T>(this->x);
    const T* d = gradient_data<T>(out_gradient, this->x.shape());
    const T* centre = data<T>(this->used_mean);
    const T* spread = data<T>(this->used_variance);
    const T* factor = data<T>(this->scale);
    const T least = this->epsilon;
    T* by_bias =
        overwrite<T>(bias_gradient != nullptr ? *bias_gradient : spare_for_bias, {shape.length});
    T* by_scale =
        overwrite<T>(scale_gradient != nullptr ? *scale_gradient : spare_for_scale, {shape.length});
    Device::reduce(shape.outer, shape.length, shape.inner, by_bias,
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t) { return d[i]; });
    Device::reduce(shape.outer, shape.length, shape.inner, by_scale,
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t c) {
                     return d[i] * (from[i] - centre[c]) / std::sqrt(spread[c] + least);
                   });
    if (x_gradient == nullptr) return;
    // An element has this part in the statistics, through which it moves all the others.
    const T part = this->uses_batch ? 1 / static_cast<T>(shape.outer * shape.inner) : T{0};
    T* to = overwrite_like<T>(*x_gradient, this->x);
    Device::for_each(this->x.size(), [=] FLOTILLA_DEVICE(int64_t i) {
      const int64_t c = i / shape.inner % shape.length;
      const T deviation = std::sqrt(spread[c] + least);
      const T through_statistics = by_bias[c] + (from[i] - centre[c]) / deviation * by_scale[c];
      to[i] = factor[c] / deviation * (d[i] - part * through_statistics);
    });
  }

  const Tensor& out_gradient;
  Tensor* x_gradient;
  Tensor* scale_gradient;
  Tensor* bias_gradient;
  Tensor spare_for_bias;
  Tensor spare_for_scale;
};

}  // namespace

void register_batch_norm_op(TargetRegistry& registry) {
  registry.add(
      {.type = "batch_norm",
       .infer = infer_batch_norm,
       .gradient = gradient_op({"X", "Scale", "Mean", "Variance"}, {"X", "Scale", "Bias"}, "Y"),
       .kernel = float_kernel<BatchNormKernel>,
       .in_place = true});
  registry.add({.type = "batch_norm_grad", .kernel = float_kernel<BatchNormGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::batch_norm(const Variable& x, const BatchNormOptions& options) {
  const OpDesc settings{
      .attrs = {{"data_layout", std::string(options.channels_last ? "NHWC" : "NCHW")},
                {"epsilon", options.epsilon},
                {"momentum", options.momentum},
                {"use_global_stats", options.use_global_stats},
                {"is_test", false}}};
  expect_var(is_float(x.dtype()), x.desc(), "float32 or float64");
  expect_option("epsilon", options.epsilon, 0);
  if (!(options.momentum >= 0 && options.momentum <= 1))
    fail_argument("batch_norm's momentum of {} is not from 0 to 1", options.momentum);
  const Shape channels = {x.shape()[channel_axis(settings, x.shape())]};
  reserve_stored_name("batch_norm");
  const std::string made_up = layer_name("batch_norm");
  const std::string layer = options.name.empty() ? made_up : options.name;
  const auto parameter = [&](const std::string& name, const ParamAttr& attr, double value) {
    return declare_parameter({.name = name, .dtype = x.dtype(), .shape = channels}, attr,
                             initializer::constant(value))
        .name();
  };
  const std::string mean = create_global_var(channels, 0, x.dtype(), layer + ".w_1").name();
  const std::string variance = create_global_var(channels, 1, x.dtype(), layer + ".w_2").name();
  const std::string out = made_up + ".tmp_0";
  x.block().append_op({"batch_norm",
                       {{"X", {x.name()}},
                        {"Scale", {parameter(weights_name(layer), options.param_attr, 1)}},
                        {"Bias", {parameter(bias_name(layer), options.bias_attr, 0)}},
                        {"Mean", {mean}},
                        {"Variance", {variance}}},
                       {{"Y", {out}}, {"MeanOut", {mean}}, {"VarianceOut", {variance}}},
                       settings.attrs});
  return x.block().var(out);
}
#endif

}  // namespace flotilla
