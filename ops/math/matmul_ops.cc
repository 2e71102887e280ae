// The matmul op, which computes a batch of matrix products. matmul_v2 is the same op with the
// attribute names of later versions of Paddle.
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// The sizes of `count` products of [m, k] by [k, n]. A stride is the distance from one matrix of an
// operand to the next, and is 0 if every product uses the same matrix.
struct ProductBatch {
  int64_t count;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t x_stride;
  int64_t y_stride;
  Shape out;
};

// A matmul op's attributes.
struct MatmulAttributes {
  explicit MatmulAttributes(const OpDesc& op)
      : transpose_x(attr(op, "transpose_X", false) || attr(op, "trans_x", false)),
        transpose_y(attr(op, "transpose_Y", false) || attr(op, "trans_y", false)),
        alpha(attr(op, "alpha", 1.0)) {}

  // Throws unless these shapes can be multiplied.
  ProductBatch products(const Shape& x, const Shape& y) const {
    const auto fail_because = [&](const char* cause) {
      fail_argument("{}{} and {}{} cannot be multiplied: {}", shape_text(x),
                    transpose_x ? " transposed" : "", shape_text(y),
                    transpose_y ? " transposed" : "", cause);
    };
    if (x.size() < 2 || y.size() < 2) fail_because("each needs two or more dimensions");
    const Shape x_batch(x.begin(), x.end() - 2);
    const Shape y_batch(y.begin(), y.end() - 2);
    if (!x_batch.empty() && !y_batch.empty() && !shapes_agree(x_batch, y_batch))
      fail_because("their leading dimensions differ");
    const int64_t m = x.end()[transpose_x ? -1 : -2];
    const int64_t k = x.end()[transpose_x ? -2 : -1];
    const int64_t n = y.end()[transpose_y ? -2 : -1];
    if (!dims_agree(k, y.end()[transpose_y ? -1 : -2]))
      fail_because("their inner dimensions differ");
    Shape out = x_batch.empty() ? y_batch : x_batch;
    const int64_t count = element_count(out);
    out.insert(out.end(), {m, n});
    // With a single Y, the matrices of X stack into one tall matrix, which needs only one product.
    if (y_batch.empty() && !transpose_x) return {1, count * m, n, k, 0, 0, out};
    return {count, m, n, k, x_batch.empty() ? 0 : m * k, y_batch.empty() ? 0 : k * n, out};
  }

  // Returns whether the result's first dimension is that of X, so that X's offsets still apply.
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
  const MatmulAttributes attributes(context.op());
  const Shape shape = attributes.products(out.shape, y).out;
  if (!attributes.keeps_rows(out.shape, y)) out.lod_level = 0;
  out.shape = shape;
  context.set_output("Out", out);
}

template <typename Device, typename T>
void scale_in_place(T* values, int64_t count, T factor) {
  if (factor != 1) Device::for_each(count, [=] FLOTILLA_DEVICE(int64_t i) { values[i] *= factor; });
}

template <typename Device, typename T>
struct MatmulKernel : Kernel {
  explicit MatmulKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out(context.output("Out")),
        attributes(context.op),
        precision(context.precision) {}

  void run() override {
    const ProductBatch p = attributes.products(x.shape(), y.shape());
    T* to = overwrite<T>(out, p.out);
    if (attributes.keeps_rows(x.shape(), y.shape())) share_offsets(out, x);
    Device::products(precision, p.count, p.m, p.n, p.k,
                     Operand<T>{data<T>(x), attributes.transpose_x, p.x_stride},
                     Operand<T>{data<T>(y), attributes.transpose_y, p.y_stride}, to);
    scale_in_place<Device>(to, out.size(), static_cast<T>(attributes.alpha));
  }

  const Tensor& x;
  const Tensor& y;
  Tensor& out;
  MatmulAttributes attributes;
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
        attributes(context.op),
        precision(context.precision) {}

  void run() override {
    const ProductBatch p = attributes.products(x.shape(), y.shape());
    const Operand<T> d{gradient_data<T>(out_gradient, p.out), false, p.m * p.n};
    const Operand<T> a{data<T>(x), attributes.transpose_x, p.x_stride};
    const Operand<T> b{data<T>(y), attributes.transpose_y, p.y_stride};
    if (x_gradient != nullptr)
      operand_gradient(*x_gradient, x, a, p.count, p.m, p.k, p.n, d, transposed(b));
    if (y_gradient != nullptr)
      operand_gradient(*y_gradient, y, b, p.count, p.k, p.n, p.m, transposed(a), d);
  }

  static Operand<T> transposed(Operand<T> operand) {
    operand.transposed = !operand.transposed;
    return operand;
  }

  // Computes the gradient of `operand`, which the forward products read as `used`. Each product
  // contributes left[m, k] * right[k, n], transposed if the operand is. An operand that all the
  // products share gets the sum of their contributions.
  void operand_gradient(Tensor& gradient, const Tensor& operand, Operand<T> used, int64_t count,
                        int64_t m, int64_t n, int64_t k, Operand<T> left, Operand<T> right) {
    if (used.transposed) {
      std::swap(m, n);
      left = transposed(std::exchange(right, transposed(left)));
    }
    T* total = overwrite_like<T>(gradient, operand);
    const auto alpha = static_cast<T>(attributes.alpha);
    if (used.stride != 0 || count == 1) {
      Device::products(precision, count, m, n, k, left, right, total);
      scale_in_place<Device>(total, operand.size(), alpha);
      return;
    }
    fill_with_zeros<Device>(total, operand.size());
    T* term = overwrite<T>(scratch, {m, n});
    for (int64_t b = 0; b < count; ++b) {
      Device::product(precision, m, n, k, {left.elements + b * left.stride, left.transposed},
                      {right.elements + b * right.stride, right.transposed}, term);
      Device::for_each(m * n, [=] FLOTILLA_DEVICE(int64_t i) { total[i] += alpha * term[i]; });
    }
  }

  const Tensor& x;
  const Tensor& y;
  const Tensor& out_gradient;
  Tensor* x_gradient;
  Tensor* y_gradient;
  MatmulAttributes attributes;
  Precision precision;
  Tensor scratch;
};

}  // namespace

void register_matmul_ops(TargetRegistry& registry) {
  for (const std::string type : {"matmul", "matmul_v2"}) {
    registry.add({.type = type,
                  .infer = infer_matmul,
                  .gradient = gradient_op({"X", "Y"}, {"X", "Y"}),
                  .kernel = float_kernel<MatmulKernel>});
    registry.add({.type = type + "_grad", .kernel = float_kernel<MatmulGradKernel>});
  }
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::matmul(const Variable& x, const Variable& y, const MatmulOptions& options) {
  return append_layer("matmul", {{"X", {x}}, {"Y", {y}}},
                      {{"transpose_X", options.transpose_x},
                       {"transpose_Y", options.transpose_y},
                       {"alpha", options.alpha}});
}
#endif

}  // namespace flotilla
