// Ops that fill a tensor with a constant, random numbers or given values.
#include "flotilla/ops/math/fill_ops.h"

#include <cmath>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/initializer_access.h"
#include "flotilla/ops/support/shape_attribute.h"
#include "flotilla/runtime/base/hash.h"

namespace flotilla {
namespace {

void infer_fill(ShapeContext& context) {
  const OpDesc& op = context.op();
  VarDesc out = fill_output_desc(op);
  const ShapeAttribute shape(context);
  out.shape = shape.declared();
  if (std::ranges::count(attr<Shape>(op, "shape"), kUnknownDim) != 0) {
    fail_argument("every dimension must be known, but the shape is {}", shape_text(out.shape));
  }
  if (!is_float(out.dtype) && !(std::abs(attr(op, "value", 0.0)) <= 0x1p53)) {
    fail_argument("{} is not a whole number within 2^53", attr(op, "value", 0.0));
  }
  if (out.dtype == kInt32 && !(std::abs(attr(op, "value", 0.0)) <= INT32_MAX))
    fail_argument("{} does not fit in an int32", attr(op, "value", 0.0));
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct FillKernel : Kernel {
  explicit FillKernel(const KernelContext& context)
      : out(context.output("Out")),
        shape(context),
        distribution(fill_distribution(context.op, context.op.type)),
        random(fill_random(context)) {}

  void run() override {
    T* to = overwrite<T>(out, shape.current());
    Device::for_each(out.size(), [to, from = distribution, key = random] FLOTILLA_DEVICE(
                                     int64_t i) { to[i] = static_cast<T>(from.draw(key, i)); });
  }

  Tensor& out;
  ShapeAttribute shape;
  Distribution distribution;
  Random random;
};

// Outputs the values in the op's attributes. They move to the device once, on the first run.
template <typename Device, typename T>
struct AssignValueKernel : Kernel {
  explicit AssignValueKernel(const KernelContext& context) : out(context.output("Out")) {
    using Stored = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    const auto stored = attr<std::vector<Stored>>(context.op, "values");
    value = Tensor::from(attr<Shape>(context.op, "shape"),
                         std::vector<T>(stored.begin(), stored.end()));
  }

  void run() override { out = value = transfer_to(value, current_device); }

  Tensor& out;
  Tensor value;
};

OpDesc fill_constant_op(const Shape& shape, DataType dtype, double value) {
  return {.type = "fill_constant",
          .attrs = {{"shape", shape}, {"dtype", std::string(dtype_name(dtype))}, {"value", value}}};
}

}  // namespace

void register_fill_ops(TargetRegistry& registry) {
  registry.add(
      {.type = "fill_constant", .infer = infer_fill, .kernel = any_type_kernel<FillKernel>});
  for (const char* type : {"uniform_random", "gaussian_random", "truncated_gaussian_random"}) {
    registry.add({.type = type, .infer = infer_fill, .kernel = float_kernel<FillKernel>});
  }
  registry.add(
      {.type = "assign_value", .infer = infer_fill, .kernel = any_type_kernel<AssignValueKernel>});
  // The backward pass starts from this op, which sets the loss's own gradient to 1.
  registry.backward_ops.ones = [](const VarDesc& gradient) {
    OpDesc op = fill_constant_op(gradient.shape, gradient.dtype, 1);
    op.outputs["Out"] = {gradient.name};
    return op;
  };
}

#ifndef FLOTILLA_OTHER_DEVICE
Distribution fill_distribution(const OpDesc& op, std::string_view type) {
  using Kind = Distribution::Kind;
  if (type == "fill_constant") return {Kind::kConstant, attr(op, "value", 0.0)};
  if (type == "gaussian_random")
    return {Kind::kNormal, attr(op, "mean", 0.0), attr(op, "std", 1.0)};
  if (type == "truncated_gaussian_random")
    return {Kind::kTruncatedNormal, attr(op, "mean", 0.0), attr(op, "std", 1.0)};
  if (type != "uniform_random") fail_argument("{} is not a way to fill a table", quote(type));
  const double low = attr(op, "min", -1.0);
  return {Kind::kUniform, low, attr(op, "max", 1.0) - low};
}

Random fill_random(const KernelContext& context) {
  const auto seed = attr(context.op, "seed", static_cast<int64_t>(context.program.random_seed()));
  return Random(hash_text(name_in(context.op.outputs, "Out"), seed));
}

VarDesc fill_output_desc(const OpDesc& op) {
  return {.dtype = parse_dtype(attr<std::string>(op, "dtype")), .shape = attr<Shape>(op, "shape")};
}

Variable layers::fill_constant(const Shape& shape, DataType dtype, double value) {
  return append_layer("fill_constant", {}, fill_constant_op(shape, dtype, value).attrs);
}

Variable layers::full(const Sizes& shape, DataType dtype, double value) {
  return append_sized_layer("fill_constant", {}, shape, fill_constant_op({}, dtype, value).attrs);
}

Variable layers::constant(const Tensor& values) {
  const VarDesc like{.name = "constant", .dtype = values.dtype(), .shape = values.shape()};
  return append_layer("assign_value", {},
                      InitializerAccess::op_for(like, initializer::values(values), {}).attrs);
}
#endif

}  // namespace flotilla
