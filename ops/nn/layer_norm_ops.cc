// The layer_norm op, which gives each example's elements a mean of 0 and a variance of 1. The layer
// applies the learned scale and shift with separate element-wise ops.
#include <cmath>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

size_t first_normalised_axis(const OpDesc& op, const Shape& shape) {
  const size_t axis = resolve_axis(attr<int64_t>(op, "begin_norm_axis", 1), shape);
  if (axis == 0) fail_argument("begin_norm_axis must come after the first dimension");
  return axis;
}

void infer_layer_norm(ShapeContext& context) {
  first_normalised_axis(context.op(), context.float_input("X").shape);
  context.set_output("Y", context.float_input("X"));
}

// The mean of a row, and the scale 1 / sqrt(variance + epsilon). Both are computed in float64.
template <typename T>
struct RowMoments {
  FLOTILLA_HOST_DEVICE RowMoments(const T* row, int64_t width, double epsilon) {
    for (int64_t c = 0; c < width; ++c) mean += row[c];
    mean /= static_cast<double>(width);
    double squares = 0;
    for (int64_t c = 0; c < width; ++c) squares += (row[c] - mean) * (row[c] - mean);
    scale = 1 / std::sqrt(squares / static_cast<double>(width) + epsilon);
  }

  FLOTILLA_HOST_DEVICE double normalised(T x) const { return (x - mean) * scale; }

  double mean = 0;
  double scale = 0;
};

template <typename Device, typename T>
struct LayerNormKernel : Kernel {
  explicit LayerNormKernel(const KernelContext& context, const char* result = "Y")
      : x(context.input("X")),
        out(context.output(result)),
        width(element_count(context.input_desc("X").shape,
                            first_normalised_axis(context.op, context.input_desc("X").shape))),
        epsilon(attr(context.op, "epsilon", 1e-5)) {}

  void run() override {
    const T* from = data<T>(x);
    T* to = overwrite_like<T>(out, x);
    Device::for_each(x.size() / width, [=, n = width, eps = epsilon] FLOTILLA_DEVICE(int64_t r) {
      const RowMoments<T> moments(from + r * n, n, eps);
      for (int64_t at = r * n; at < (r + 1) * n; ++at)
        to[at] = static_cast<T>(moments.normalised(from[at]));
    });
  }

  const Tensor& x;
  Tensor& out;
  int64_t width;
  double epsilon;
};

// The inherited `out` is the gradient of X.
template <typename Device, typename T>
struct LayerNormGradKernel : LayerNormKernel<Device, T> {
  explicit LayerNormGradKernel(const KernelContext& context)
      : LayerNormKernel<Device, T>(context, "X@GRAD"), out_gradient(context.input("Y@GRAD")) {}

  void run() override {
    const T* from = data<T>(this->x);
    const T* d = gradient_data<T>(out_gradient, this->x.shape());
    T* to = overwrite_like<T>(this->out, this->x);
    const int64_t n = this->width;
    Device::for_each(this->x.size() / n, [=, eps = this->epsilon] FLOTILLA_DEVICE(int64_t r) {
      const RowMoments<T> moments(from + r * n, n, eps);
      double sum = 0;
      double dot = 0;
      for (int64_t at = r * n; at < (r + 1) * n; ++at) {
        sum += d[at];
        dot += d[at] * moments.normalised(from[at]);
      }
      for (int64_t at = r * n; at < (r + 1) * n; ++at) {
        const double projection =
            (sum + dot * moments.normalised(from[at])) / static_cast<double>(n);
        to[at] = static_cast<T>(moments.scale * (d[at] - projection));
      }
    });
  }

  const Tensor& out_gradient;
};

}  // namespace

void register_layer_norm_ops(TargetRegistry& registry) {
  registry.add({.type = "layer_norm",
                .infer = infer_layer_norm,
                .gradient = gradient_op({"X"}, {"X"}, "Y"),
                .kernel = float_kernel<LayerNormKernel>});
  registry.add({.type = "layer_norm_grad", .kernel = float_kernel<LayerNormGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::layer_norm(const Variable& x, const LayerNormOptions& options) {
  const Attributes attrs = {{"begin_norm_axis", int64_t{options.begin_norm_axis}},
                            {"epsilon", options.epsilon}};
  reserve_stored_name("layer_norm");
  Variable out = append_layer("layer_norm", {{"X", {x}}}, attrs, {"Y"}).front();
  const Shape input_shape = x.shape();
  const Shape shape(input_shape.begin() + first_normalised_axis({.attrs = attrs}, input_shape),
                    input_shape.end());
  const std::string layer = layer_name_of(out);
  if (options.scale) {
    out = elementwise_mul(
        out, declare_parameter({.name = weights_name(layer), .dtype = x.dtype(), .shape = shape},
                               options.param_attr, initializer::constant(1)));
  }
  if (!options.shift) return out;
  return elementwise_add(
      out, declare_parameter({.name = bias_name(layer), .dtype = x.dtype(), .shape = shape},
                             options.bias_attr, initializer::constant(0)));
}
#endif

}  // namespace flotilla
