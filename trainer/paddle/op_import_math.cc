// Import rules for arithmetic, matrix products, reductions, constants and casts.
#include <algorithm>
#include <numeric>

#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/op_import.h"
#include "flotilla/trainer/paddle/paddle_types.h"

namespace flotilla::paddle {
namespace {

// This limit keeps a damaged program from asking for much memory.
constexpr int64_t kMaxConstantElements = 1 << 20;

// The exponent of `pow` is an attribute.
ImportedOutputs import_power(const ForeignOp& op) {
  const Variable exponent =
      layers::fill_constant({}, op.input().dtype(), attr(op.desc, "factor", 1.0));
  return {layers::elementwise_pow(op.input(), exponent)};
}

// In Paddle, an empty list of dimensions means all of them.
ImportedOutputs import_reduction(const ForeignOp& op) {
  Attributes attrs = op.desc.attrs;
  if (attr<Shape>(op.desc, "dim", {0}).empty()) attrs["reduce_all"] = true;
  return {append_layer(op.desc.type, op.inputs, attrs)};
}

ImportedOutputs import_constant(const ForeignOp& op) {
  auto shape = attr<Shape>(op.desc, "shape");
  if (shape.empty()) shape = {1};
  const Sizes sizes = op.sizes("ShapeTensorList", shape);
  shape.clear();
  for (const Size& size : sizes)
    shape.push_back(std::holds_alternative<int64_t>(size) ? std::get<int64_t>(size) : 1);
  if (element_count(shape) > kMaxConstantElements)
    fail_argument("it has more than {} elements", kMaxConstantElements);
  // Paddle may store the value as text too, which is preferred because it is not rounded.
  const std::string value_text = attr<std::string>(op.desc, "str_value", "");
  const double value = parse_number<double>(value_text).value_or(attr(op.desc, "value", 0.0));
  const DataType dtype = element_type(attr<int64_t>(op.desc, "dtype", element_number(kFloat32)));
  return {layers::full(sizes, dtype, value)};
}

ImportedOutputs import_constant_like(const ForeignOp& op) {
  Sizes sizes;
  for (int axis = 0; axis < std::ssize(op.input().shape()); ++axis)
    sizes.push_back(layers::size(op.input(), axis));
  const int64_t number = attr<int64_t>(op.desc, "dtype", -1);
  return {layers::full(sizes, number == -1 ? op.input().dtype() : element_type(number),
                       attr(op.desc, "value", 0.0))};
}

// Paddle has an attribute for the values of each type.
ImportedOutputs import_values(const ForeignOp& op) {
  const DataType dtype = element_type(attr<int64_t>(op.desc, "dtype"));
  const auto values = op.desc.attrs.find(values_attribute(dtype));
  if (values == op.desc.attrs.end()) fail_argument("it has no values of {}", dtype_name(dtype));
  return {append_layer("assign_value", {},
                       {{"shape", attr<Shape>(op.desc, "shape")},
                        {"dtype", std::string(dtype_name(dtype))},
                        {"values", values->second}})};
}

ImportedOutputs import_cast(const ForeignOp& op) {
  return {layers::cast(op.input(), element_type(attr<int64_t>(op.desc, "out_dtype")))};
}

// Paddle puts a `scale` that changes nothing before each target, whatever its type.
ImportedOutputs import_scale(const ForeignOp& op) {
  const bool is_identity = attr(op.desc, "scale", 1.0) == 1 && attr(op.desc, "bias", 0.0) == 0;
  if (is_identity && !is_float(op.input().dtype())) return {op.input()};
  return {append_layer("scale", op.inputs, op.desc.attrs)};
}

ImportedOutputs import_assign(const ForeignOp& op) { return {op.input()}; }

}  // namespace

void add_math_import_rules(ImportRules& rules) {
  const Names x = {"X"};
  const Names xy = {"X", "Y"};
  rules["assign"] = {x, {}, import_assign};
  rules["cast"] = {x, {"in_dtype", "out_dtype"}, import_cast};
  rules["clip"] = {x, {"min", "max"}};
  rules["assign_value"] = {
      {}, {"shape", "dtype", "fp32_values", "int32_values", "int64_values"}, import_values};
  rules["where"] = {{"Condition", "X", "Y"}, {}};
  rules["fill_any_like"] = {x, {"dtype", "value"}, import_constant_like};
  rules["fill_constant"] = {
      {"ShapeTensorList"}, {"shape", "dtype", "value", "str_value"}, import_constant};
  rules["matmul"] = {xy, {"transpose_X", "transpose_Y", "alpha"}};
  rules["matmul_v2"] = {xy, {"trans_x", "trans_y"}};
  rules["mul"] = {xy, {"x_num_col_dims", "y_num_col_dims"}};
  rules["pow"] = {x, {"factor"}, import_power};
  rules["scale"] = {x, {"scale", "bias", "bias_after_scale"}, import_scale};
  for (const char* type :
       {"abs", "exp", "floor", "log", "log1p", "mean", "reciprocal", "sqrt", "square", "sum"})
    rules[type] = {x, {}};
  for (const char* type :
       {"elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div",
        "elementwise_max", "elementwise_min", "elementwise_pow", "equal", "not_equal", "less_than",
        "less_equal", "greater_than", "greater_equal"})
    rules[type] = {xy, {"axis"}};
  for (const char* type : {"reduce_sum", "reduce_mean"})
    rules[type] = {x, {"dim", "keep_dim", "reduce_all"}, import_reduction};
}

}  // namespace flotilla::paddle
