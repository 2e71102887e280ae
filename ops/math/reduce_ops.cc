// Sums and means over a tensor's dimensions. The mean of no elements is 0, so an empty batch is
// harmless.
#include <algorithm>

#include "flotilla/ops/support/define_op.h"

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
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t) { return from[i] / count; });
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
    Device::for_each(x.size(), [=] FLOTILLA_DEVICE(int64_t i) { to[i] = *d / count; });
  }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

// The attributes of a reduce_sum or reduce_mean op, or of its gradient op.
class Reduction {
 public:
  Reduction(const OpDesc& op, const Shape& shape)
      : reduced_(shape.size(), attr(op, "reduce_all", false)),
        keeps_dims_(attr(op, "keep_dim", false)),
        is_mean_(op.type.starts_with("reduce_mean")) {
    for (const int64_t dim : attr<Shape>(op, "dim", {0})) reduced_[resolve_axis(dim, shape)] = true;
  }

  // Returns whether the first dimension survives, so that the input's offsets still apply.
  bool keeps_rows() const { return !reduced_.empty() && !reduced_[0]; }

  Shape result_shape(const Shape& shape) const {
    Shape result;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!reduced_[i] || keeps_dims_) result.push_back(reduced_[i] ? 1 : shape[i]);
    }
    return result.empty() ? Shape{1} : result;
  }

  // Splits the reduction into stages, one for each run of adjacent reduced dimensions. Each stage
  // reduces the result of the stage before it.
  std::vector<AxisView> stages(Shape shape) const {
    std::vector<AxisView> views;
    for (size_t first = 0, end = 0; first < shape.size(); first = std::max(end, first + 1)) {
      for (end = first; end < shape.size() && reduced_[end];) ++end;
      if (end == first) continue;
      views.push_back(view_around(shape, first, end));
      std::fill(shape.begin() + first, shape.begin() + end, 1);
    }
    return views;
  }

  // Returns the number that divides this stage's sums.
  double divisor(const AxisView& stage) const {
    return is_mean_ ? static_cast<double>(std::max<int64_t>(stage.length, 1)) : 1;
  }

 private:
  std::vector<bool> reduced_;
  bool keeps_dims_;
  bool is_mean_;
};

void infer_reduction(ShapeContext& context) {
  VarDesc out = context.op().type == "reduce_sum" ? context.input("X") : context.float_input("X");
  expect_var(out.kind == VarKind::kTensor && out.dtype != kBool, out, "a tensor of numbers");
  const Reduction reduction(context.op(), out.shape);
  out.shape = reduction.result_shape(out.shape);
  if (!reduction.keeps_rows()) out.lod_level = 0;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct ReductionKernel : Kernel {
  // Whole numbers stay exact, and wrap.
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  explicit ReductionKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        reduction(context.op, context.input_desc("X").shape) {}

  void run() override {
    out = x;
    for (const AxisView stage : reduction.stages(x.shape())) {
      const Tensor source = out;
      const T* from = data<T>(source);
      T* to = overwrite<T>(out, {stage.outer, stage.inner});
      const auto divisor = static_cast<Sum>(reduction.divisor(stage));
      Device::for_each(stage.outer, stage.inner, [=] FLOTILLA_DEVICE(int64_t o, int64_t i) {
        Sum sum = 0;
        for (int64_t k = 0; k < stage.length; ++k)
          sum += static_cast<Sum>(from[(o * stage.length + k) * stage.inner + i]);
        to[o * stage.inner + i] = static_cast<T>(sum / divisor);
      });
    }
    out = reshaped(out, reduction.result_shape(x.shape()));
    if (reduction.keeps_rows()) share_offsets(out, x);
  }

  const Tensor& x;
  Tensor& out;
  Reduction reduction;
};

template <typename Device, typename T>
struct ReductionGradKernel : Kernel {
  explicit ReductionGradKernel(const KernelContext& context)
      : x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")),
        reduction(context.op, context.input_desc("X").shape) {}

  void run() override {
    gradient_data<T>(out_gradient, reduction.result_shape(x.shape()));
    x_gradient = out_gradient;
    std::vector<AxisView> stages = reduction.stages(x.shape());
    std::ranges::reverse(stages);
    for (const AxisView stage : stages) {
      const Tensor source = x_gradient;
      const T* from = data<T>(source);
      T* to = overwrite<T>(x_gradient, {stage.outer, stage.length, stage.inner});
      const auto divisor = static_cast<T>(reduction.divisor(stage));
      Device::for_each(
          stage.outer * stage.length, stage.inner, [=] FLOTILLA_DEVICE(int64_t r, int64_t i) {
            to[r * stage.inner + i] = from[r / stage.length * stage.inner + i] / divisor;
          });
    }
    x_gradient = reshaped(x_gradient, x.shape());
  }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
  Reduction reduction;
};

}  // namespace

void register_reduce_ops(TargetRegistry& registry) {
  for (const std::string type : {"reduce_sum", "reduce_mean"}) {
    registry.add({.type = type,
                  .infer = infer_reduction,
                  .gradient = gradient_op({"X"}, {"X"}),
                  .kernel = any_type_kernel<ReductionKernel>});
    registry.add({.type = type + "_grad", .kernel = float_kernel<ReductionGradKernel>});
  }
  registry.add({.type = "mean",
                .infer = infer_mean,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = float_kernel<MeanKernel>});
  registry.add({.type = "mean_grad", .kernel = float_kernel<MeanGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace {

Variable append_reduction(const std::string& type, const Variable& x, Shape dims, bool keep_dim) {
  const bool all = dims.empty();
  return append_layer(type, {{"X", {x}}},
                      {{"dim", std::move(dims)}, {"keep_dim", keep_dim}, {"reduce_all", all}});
}

}  // namespace

Variable layers::reduce_sum(const Variable& x, std::vector<int64_t> dims, bool keep_dim) {
  return append_reduction("reduce_sum", x, std::move(dims), keep_dim);
}

Variable layers::reduce_mean(const Variable& x, std::vector<int64_t> dims, bool keep_dim) {
  return append_reduction("reduce_mean", x, std::move(dims), keep_dim);
}

Variable layers::mean(const Variable& x) { return append_layer("mean", {{"X", {x}}}); }
#endif

}  // namespace flotilla
