// Matrix products, and the fully connected layer that the executor fuses from them.
#include <algorithm>

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/ops/support/typed_kernel.h"

namespace flotilla {
namespace {

// X as [m, k] and Y as [k, n].
struct ProductShape {
  int64_t m;
  int64_t n;
  int64_t k;
  Shape out;
};

class Flattening {
 public:
  explicit Flattening(const OpDesc& op)
      : x_rows_(attr<int64_t>(op, "x_num_col_dims", 1)),
        y_rows_(attr<int64_t>(op, "y_num_col_dims", 1)) {}

  ProductShape of(const Shape& x, const Shape& y) const {
    if (x_rows_ < 1 || x_rows_ >= std::ssize(x) || y_rows_ < 1 || y_rows_ >= std::ssize(y)) {
      fail_argument("{} and {} cannot be made matrices with {} and {} dimensions as their rows",
                    shape_text(x), shape_text(y), x_rows_, y_rows_);
    }
    const int64_t k = element_count(x, x_rows_);
    if (!dims_agree(k, element_count(y, 0, y_rows_))) {
      fail_argument("X of {} has {} columns, but Y of {} has {} rows", shape_text(x), k,
                    shape_text(y), element_count(y, 0, y_rows_));
    }
    Shape out(x.begin(), x.begin() + x_rows_);
    out.insert(out.end(), y.begin() + y_rows_, y.end());
    return {element_count(x, 0, x_rows_), element_count(y, y_rows_), k, std::move(out)};
  }

 private:
  int64_t x_rows_;
  int64_t y_rows_;
};

void infer_mul(ShapeContext& context) {
  VarDesc out = context.float_input("X");
  out.shape = Flattening(context.op()).of(out.shape, context.input_typed_as("Y", out).shape).out;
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
    ProductShape shape = flattening.of(x.shape(), y.shape());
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

// The product, and then bias and relu in one pass over it.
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
    const auto [m, n, k, out_shape] = flattening.of(x.shape(), y.shape());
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

// Whether the op after `at` is of this type, and is all that reads the output of the op at `at`.
bool feeds_only_next(const BlockDesc& block, size_t at, std::string_view type) {
  if (at + 1 == block.ops.size() || block.ops[at + 1].type != type) return false;
  const std::string& link = name_in(block.ops[at].outputs, "Out");
  int64_t readers = 0;
  for (const OpDesc& op : block.ops) readers += std::ranges::count(all_inputs(op), link);
  return readers == 1 && !var_in(block, link).persistable &&
         name_in(block.ops[at + 1].inputs, "X") == link;
}

bool adds_bias(const BlockDesc& block, const OpDesc& product, const OpDesc& add) {
  const Shape& out = var_in(block, name_in(product.outputs, "Out")).shape;
  const int64_t axis = attr<int64_t>(add, "axis", -1);
  return (axis == -1 || axis == std::ssize(out) - 1) &&
         attr<int64_t>(product, "x_num_col_dims", 1) == std::ssize(out) - 1 &&
         var_in(block, name_in(add.inputs, "Y")).shape == Shape{out.back()};
}

void fuse_fc(BlockDesc& block) {
  for (size_t at = 0; at < block.ops.size(); ++at) {
    OpDesc& op = block.ops[at];
    const auto absorb_next = [&] {
      op.outputs = block.ops[at + 1].outputs;
      block.ops.erase(block.ops.begin() + static_cast<ptrdiff_t>(at) + 1);
    };
    if (op.type != "mul" || !feeds_only_next(block, at, "elementwise_add") ||
        !adds_bias(block, op, block.ops[at + 1])) {
      continue;
    }
    op.type = "fc";
    op.inputs["Bias"] = names_in(block.ops[at + 1].inputs, "Y");
    absorb_next();
    if (!feeds_only_next(block, at, "relu")) continue;
    op.attrs["activation_type"].emplace<std::string>("relu");
    absorb_next();
  }
}

}  // namespace

void register_mul_ops(TargetRegistry& registry) {
  registry.add({.type = "mul",
                .infer = infer_mul,
                .gradient = gradient_op({"X", "Y"}, {"X", "Y"}),
                .kernel = float_kernel<MulKernel>});
  registry.add({.type = "mul_grad", .kernel = float_kernel<MulGradKernel>});
  registry.add({.type = "fc", .infer = infer_mul, .kernel = float_kernel<FcKernel>});
  registry.rewrites.emplace_back(fuse_fc);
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
  expect_var(input.dtype != kInt64 && options.num_flatten_dims >= 1 &&
                 options.num_flatten_dims < std::ssize(input.shape),
             input,
             fmt::format("float32 or float64, with more than {} dimensions, for fc",
                         options.num_flatten_dims));
  const std::string name = layer_name("fc");
  const Shape shape = {element_count(input.shape, options.num_flatten_dims), size};
  const Variable weights =
      declare_parameter({.name = name + ".w_0", .dtype = input.dtype, .shape = shape},
                        options.param_attr, initializer::xavier_uniform());
  Variable out = mul(x, weights, options.num_flatten_dims);
  if (options.bias) {
    out = elementwise_add(
        out, declare_parameter({.name = name + ".b_0", .dtype = input.dtype, .shape = {size}},
                               options.bias_attr, initializer::constant(0)));
  }
  return options.act.empty() ? out : append_layer(options.act, {{"X", {out}}});
}

}  // namespace layers
#endif

}  // namespace flotilla
