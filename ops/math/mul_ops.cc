// The mul op, which multiplies two tensors as matrices, and the fully connected layer.
//
// The layer appends mul, a bias and an activation as separate ops. Before they run,
// passes/fuse_fully_connected.cc replaces them with the fc op, whose kernel is also here.
#include <algorithm>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/scalar_math.h"

namespace flotilla {
namespace {

// The sizes of a product of X as [m, k] by Y as [k, n], and the shape of its result.
struct ProductShape {
  int64_t m;
  int64_t n;
  int64_t k;
  Shape out;
};

// Says how many leading dimensions of X and of Y make the rows of their matrices.
class Flattening {
 public:
  explicit Flattening(const OpDesc& op)
      : x_row_dims_(attr<int64_t>(op, "x_num_col_dims", 1)),
        y_row_dims_(attr<int64_t>(op, "y_num_col_dims", 1)) {}

  // Throws unless these shapes can be multiplied.
  ProductShape product_shape(const Shape& x, const Shape& y) const {
    if (x_row_dims_ < 1 || x_row_dims_ >= std::ssize(x) || y_row_dims_ < 1 ||
        y_row_dims_ >= std::ssize(y)) {
      fail_argument("{} and {} cannot be made matrices with {} and {} dimensions as their rows",
                    shape_text(x), shape_text(y), x_row_dims_, y_row_dims_);
    }
    const int64_t k = element_count(x, x_row_dims_);
    if (!dims_agree(k, element_count(y, 0, y_row_dims_))) {
      fail_argument("X of {} has {} columns, but Y of {} has {} rows", shape_text(x), k,
                    shape_text(y), element_count(y, 0, y_row_dims_));
    }
    Shape out(x.begin(), x.begin() + x_row_dims_);
    out.insert(out.end(), y.begin() + y_row_dims_, y.end());
    return {element_count(x, 0, x_row_dims_), element_count(y, y_row_dims_), k, std::move(out)};
  }

 private:
  int64_t x_row_dims_;
  int64_t y_row_dims_;
};

void infer_mul(ShapeContext& context) {
  VarDesc out = context.float_input("X");
  out.shape =
      Flattening(context.op()).product_shape(out.shape, context.input_typed_as("Y", out).shape).out;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct MulKernel : Kernel {
  explicit MulKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out(context.output("Out")),
        flattening(context.op),
        precision(context.precision) {}

  void run() override { multiply(); }

  ProductShape multiply() {
    ProductShape shape = flattening.product_shape(x.shape(), y.shape());
    Device::product(precision, shape.m, shape.n, shape.k, {data<T>(x)}, {data<T>(y)},
                    overwrite<T>(out, shape.out));
    share_offsets(out, x);
    return shape;
  }

  const Tensor& x;
  const Tensor& y;
  Tensor& out;
  Flattening flattening;
  Precision precision;
};

// Computes the product, and then adds the bias and applies any ReLU in one pass over it.
template <typename Device, typename T>
struct FcKernel : MulKernel<Device, T> {
  explicit FcKernel(const KernelContext& context)
      : MulKernel<Device, T>(context),
        bias(context.input("Bias")),
        relu(attr<std::string>(context.op, "activation_type", "") == "relu") {}

  void run() override {
    const ProductShape shape = this->multiply();
    const int64_t n = shape.n;
    expect_tensor(bias, kDataTypeOf<T>, {n}, "the bias");
    const T* b = data<T>(bias);
    T* to = mutable_data<T>(this->out);
    const bool rectify = relu;
    Device::for_each(shape.m, n, [=] FLOTILLA_DEVICE(int64_t r, int64_t c) {
      const T sum = to[r * n + c] + b[c];
      to[r * n + c] = rectify ? rectified(sum) : sum;
    });
  }

  const Tensor& bias;
  bool relu;
};

template <typename Device, typename T>
struct MulGradKernel : Kernel {
  explicit MulGradKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.optional_output("X@GRAD")),
        y_gradient(context.optional_output("Y@GRAD")),
        flattening(context.op),
        precision(context.precision) {}

  void run() override {
    const auto [m, n, k, out_shape] = flattening.product_shape(x.shape(), y.shape());
    const T* d = gradient_data<T>(out_gradient, out_shape);
    if (x_gradient != nullptr) {
      Device::product(precision, m, k, n, {d}, {data<T>(y), true},
                      overwrite_like<T>(*x_gradient, x));
    }
    if (y_gradient != nullptr) {
      Device::product(precision, k, n, m, {data<T>(x), true}, {d},
                      overwrite_like<T>(*y_gradient, y));
    }
  }

  const Tensor& x;
  const Tensor& y;
  const Tensor& out_gradient;
  Tensor* x_gradient;
  Tensor* y_gradient;
  Flattening flattening;
  Precision precision;
};

}  // namespace

void register_mul_ops(TargetRegistry& registry) {
  registry.add({.type = "mul",
                .infer = infer_mul,
                .gradient = gradient_op({"X", "Y"}, {"X", "Y"}),
                .kernel = float_kernel<MulKernel>});
  registry.add({.type = "mul_grad", .kernel = float_kernel<MulGradKernel>});
  registry.add({.type = "fc", .infer = infer_mul, .kernel = float_kernel<FcKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace layers {

Variable mul(const Variable& x, const Variable& y, int x_num_col_dims, int y_num_col_dims) {
  return append_layer(
      "mul", {{"X", {x}}, {"Y", {y}}},
      {{"x_num_col_dims", int64_t{x_num_col_dims}}, {"y_num_col_dims", int64_t{y_num_col_dims}}});
}

Variable fc(const Variable& x, int64_t size, const FcOptions& options) {
  const Names activations = {"relu", "sigmoid", "tanh", "softmax"};
  if (!options.act.empty() && std::ranges::count(activations, options.act) == 0) {
    fail_argument("fc's activation is {}; it must be empty or one of {}", quote(options.act),
                  join(activations));
  }
  const VarDesc input = x.desc();
  if (size < 1) fail_argument("fc's size must be positive, but it is {}", size);
  expect_var(is_float(input.dtype) && options.num_flatten_dims >= 1 &&
                 options.num_flatten_dims < std::ssize(input.shape),
             input,
             fmt::format("float32 or float64, with more than {} dimensions, for fc",
                         options.num_flatten_dims));
  reserve_stored_name("fc");
  const std::string layer = layer_name("fc");
  const Shape shape = {element_count(input.shape, options.num_flatten_dims), size};
  const Variable weights =
      declare_parameter({.name = weights_name(layer), .dtype = input.dtype, .shape = shape},
                        options.param_attr, initializer::xavier_uniform());
  Variable out = mul(x, weights, options.num_flatten_dims);
  if (options.bias) {
    out = elementwise_add(
        out, declare_parameter({.name = bias_name(layer), .dtype = input.dtype, .shape = {size}},
                               options.bias_attr, initializer::constant(0)));
  }
  return options.act.empty() ? out : append_layer(options.act, {{"X", {out}}});
}

}  // namespace layers
#endif

}  // namespace flotilla
