// The top_k_v2 op, which finds the largest elements along the last dimension.
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

Shape with_last_size(Shape shape, int64_t k) {
  if (shape.empty() || k < 1 || (shape.back() != kUnknownDim && k > shape.back()))
    fail_argument("the last dimension of {} does not have {} largest elements", shape_text(shape),
                  k);
  shape.back() = k;
  return shape;
}

void infer_top_k(ShapeContext& context) {
  VarDesc out = context.input("X");
  expect_var(out.kind == VarKind::kTensor, out, "a dense tensor");
  out.shape = with_last_size(out.shape, attr<int64_t>(context.op(), "k"));
  if (out.shape.size() == 1) out.lod_level = 0;
  context.set_output("Out", out);
  out.dtype = kInt64;
  context.set_output("Indices", out);
}

// A NaN is larger than any number, and of two equal elements the earlier comes first.
template <typename T>
FLOTILLA_HOST_DEVICE bool ranks_before(const T* row, int64_t a, int64_t b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(row[a]) != std::isnan(row[b])) return std::isnan(row[a]);
  }
  return row[a] > row[b] || (!(row[a] < row[b]) && a < b);
}

template <typename Device, typename T>
struct TopKKernel : Kernel {
  explicit TopKKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        indices(context.output("Indices")),
        count(attr<int64_t>(context.op, "k")) {}

  void run() override {
    const Shape shape = with_last_size(x.shape(), count);
    const int64_t k = count;
    const int64_t width = x.shape().back();
    const T* from = data<T>(x);
    T* values = overwrite<T>(out, shape);
    int64_t* positions = overwrite<int64_t>(indices, shape);
    if (shape.size() > 1) {
      share_offsets(out, x);
      share_offsets(indices, x);
    }
    // Each element is inserted into the sorted list of the best so far, unless it would come last.
    Device::for_each(x.size() / width, [=] FLOTILLA_DEVICE(int64_t r) {
      const T* row = from + r * width;
      int64_t* best = positions + r * k;
      for (int64_t c = 0; c < width; ++c) {
        int64_t at = c < k ? c : k;
        for (; at > 0 && ranks_before(row, c, best[at - 1]); --at) {
          if (at < k) best[at] = best[at - 1];
        }
        if (at < k) best[at] = c;
      }
      for (int64_t i = 0; i < k; ++i) values[r * k + i] = row[best[i]];
    });
  }

  const Tensor& x;
  Tensor& out;
  Tensor& indices;
  int64_t count;
};

template <typename Device, typename T>
struct TopKGradKernel : Kernel {
  explicit TopKGradKernel(const KernelContext& context)
      : x(context.input("X")),
        indices(context.input("Indices")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override {
    const std::shared_ptr<const int64_t> uploaded = Device::upload(indices.values<int64_t>());
    const int64_t* positions = uploaded.get();
    const int64_t k = indices.shape().back();
    const int64_t width = x.shape().back();
    const T* d = gradient_data<T>(out_gradient, indices.shape());
    T* to = overwrite_like<T>(x_gradient, x);
    fill_with_zeros<Device>(to, x.size());
    Device::for_each(indices.size(),
                     [=] FLOTILLA_DEVICE(int64_t i) { to[i / k * width + positions[i]] = d[i]; });
  }

  const Tensor& x;
  const Tensor& indices;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_top_k_op(TargetRegistry& registry) {
  const auto kernel = [](const KernelContext& context) {
    return kernel_for_type<TopKKernel>(context.input_desc("X").dtype, context);
  };
  registry.add({.type = "top_k_v2",
                .infer = infer_top_k,
                .gradient = gradient_op({"X", "Indices"}, {"X"}),
                .kernel = kernel});
  registry.add({.type = "top_k_v2_grad", .kernel = float_kernel<TopKGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
TopK layers::topk(const Variable& x, int64_t k) {
  const std::vector<Variable> outputs =
      append_layer("top_k_v2", {{"X", {x}}}, {{"k", k}}, {"Out", "Indices"});
  return {outputs[0], outputs[1]};
}

Variable layers::accuracy(const Variable& scores, const Variable& label, int64_t k) {
  const Variable hits = equal(topk(scores, k).indices, reshape(cast(label, kInt64), {-1, 1}));
  return mean(reduce_sum(cast(hits, kFloat32), {1}));
}
#endif

}  // namespace flotilla
