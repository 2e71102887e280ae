// Batches of matrix products.
#include "flotilla/ops/layer_builder.h"
#include "flotilla/ops/op_families.h"
#include "flotilla/ops/typed_kernel.h"

namespace flotilla {
namespace {

// `count` products of [m, k] by [k, n]. An operand whose stride is 0 serves them all.
struct Products {
  int64_t count;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t x_stride;
  int64_t y_stride;
  Shape out;
};

struct Settings {
  explicit Settings(const OpDesc& op)
      : transpose_x(attr(op, "transpose_X", false) || attr(op, "trans_x", false)),
        transpose_y(attr(op, "transpose_Y", false) || attr(op, "trans_y", false)),
        alpha(attr(op, "alpha", 1.0)) {}

  Products products(const Shape& x, const Shape& y) const {
    const auto refuse = [&](const char* cause) {
      fail_argument("{}{} and {}{} cannot be multiplied: {}", shape_text(x),
                    transpose_x ? " transposed" : "", shape_text(y),
                    transpose_y ? " transposed" : "", cause);
    };
    if (x.size() < 2 || y.size() < 2) refuse("each needs two or more dimensions");
    const Shape x_batch(x.begin(), x.end() - 2);
    const Shape y_batch(y.begin(), y.end() - 2);
    if (!x_batch.empty() && !y_batch.empty() && !shapes_agree(x_batch, y_batch))
      refuse("their leading dimensions differ");
    const int64_t m = x.end()[transpose_x ? -1 : -2];
    const int64_t k = x.end()[transpose_x ? -2 : -1];
    const int64_t n = y.end()[transpose_y ? -2 : -1];
    if (!dims_agree(k, y.end()[transpose_y ? -1 : -2])) refuse("their inner dimensions differ");
    Shape out = x_batch.empty() ? y_batch : x_batch;
    const int64_t count = element_count(out);
    out.insert(out.end(), {m, n});
    if (y_batch.empty() && !transpose_x) return {1, count * m, n, k, 0, 0, out};
    return {count, m, n, k, x_batch.empty() ? 0 : m * k, y_batch.empty() ? 0 : k * n, out};
  }

  bool keeps_rows(const Shape& x, const Shape& y) const {
    return x.size() > 2 || (y.size() == 2 && !transpose_x);
  }

  bool transpose_x;
  bool transpose_y;
  double alpha;
};

void infer_matmul(ShapeContext& context) {
  VarDesc out = context.float_input("X");
  const Shape& y = context.input_typed_as("Y", out).shape;
  const Settings settings(context.op());
  const Shape shape = settings.products(out.shape, y).out;
  if (!settings.keeps_rows(out.shape, y)) out.lod_level = 0;
  out.shape = shape;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct MatmulKernel : Kernel {
  explicit MatmulKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out(context.output("Out")),
        settings(context.op),
        precision(context.precision) {}

  void run() override {
    const Products p = settings.products(x.shape(), y.shape());
    T* to = overwrite<T>(out, p.out);
    if (settings.keeps_rows(x.shape(), y.shape())) share_offsets(out, x);
    for (int64_t b = 0; b < p.count; ++b) {
      Device::product(precision, p.m, p.n, p.k, {data<T>(x) + b * p.x_stride, settings.transpose_x},
                      {data<T>(y) + b * p.y_stride, settings.transpose_y}, to + b * p.m * p.n);
    }
    const auto alpha = static_cast<T>(settings.alpha);
    if (alpha != 1)
      Device::for_each(out.size(), [=] FLOTILLA_HOST_DEVICE(int64_t i) { to[i] *= alpha; });
  }

  const Tensor& x;
  const Tensor& y;
  Tensor& out;
  Settings settings;
  Precision precision;
};

template <typename Device, typename T>
struct MatmulGradKernel : Kernel {
  explicit MatmulGradKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.optional_output("X@GRAD")),
        y_gradient(context.optional_output("Y@GRAD")),
        settings(context.op),
        precision(context.precision) {}

  void run() override {
    const Products p = settings.products(x.shape(), y.shape());
    const T* d = gradient_data<T>(out_gradient, p.out);
    const bool tx = settings.transpose_x;
    const bool ty = settings.transpose_y;
    add_up(x_gradient, x, p.count, p.m * p.k, p.x_stride, [&](int64_t b, T* to) {
      const T* db = d + b * p.m * p.n;
      const T* yb = data<T>(y) + b * p.y_stride;
      tx ? Device::product(precision, p.k, p.m, p.n, {yb, ty}, {db, true}, to)
         : Device::product(precision, p.m, p.k, p.n, {db}, {yb, !ty}, to);
    });
    add_up(y_gradient, y, p.count, p.k * p.n, p.y_stride, [&](int64_t b, T* to) {
      const T* db = d + b * p.m * p.n;
      const T* xb = data<T>(x) + b * p.x_stride;
      ty ? Device::product(precision, p.n, p.k, p.m, {db, true}, {xb, tx}, to)
         : Device::product(precision, p.k, p.n, p.m, {xb, !tx}, {db}, to);
    });
  }

  // Adds each product's share, of `size` elements, to its place in the operand's gradient.
  template <typename Share>
  void add_up(Tensor* gradient, const Tensor& operand, int64_t count, int64_t size, int64_t stride,
              Share write_share) {
    if (gradient == nullptr) return;
    T* total = overwrite_like<T>(*gradient, operand);
    Device::for_each(operand.size(), [=] FLOTILLA_HOST_DEVICE(int64_t i) { total[i] = 0; });
    T* share = overwrite<T>(scratch, {size});
    const auto alpha = static_cast<T>(settings.alpha);
    for (int64_t b = 0; b < count; ++b) {
      write_share(b, share);
      Device::for_each(
          size, [=] FLOTILLA_HOST_DEVICE(int64_t i) { total[b * stride + i] += alpha * share[i]; });
    }
  }

  const Tensor& x;
  const Tensor& y;
  const Tensor& out_gradient;
  Tensor* x_gradient;
  Tensor* y_gradient;
  Settings settings;
  Precision precision;
  Tensor scratch;
};

}  // namespace

void register_matmul_ops(OpRegistry& registry) {
  for (const std::string type : {"matmul", "matmul_v2"}) {
    registry.add({.type = type,
                  .infer = infer_matmul,
                  .gradient = gradient_op({"X", "Y"}, {"X", "Y"}),
                  .kernel = float_kernel<MatmulKernel>});
    registry.add({.type = type + "_grad", .kernel = float_kernel<MatmulGradKernel>});
  }
}

Variable layers::matmul(const Variable& x, const Variable& y, const MatmulOptions& options) {
  return append_layer("matmul", {{"X", {x}}, {"Y", {y}}},
                      {{"transpose_X", options.transpose_x},
                       {"transpose_Y", options.transpose_y},
                       {"alpha", options.alpha}});
}

}  // namespace flotilla
