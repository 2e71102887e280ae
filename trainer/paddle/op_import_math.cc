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

// These limits keep a damaged program from asking for much memory.
constexpr int64_t kMaxConstantElements = 1 << 20;
constexpr int64_t kMaxTileCopies = 4096;

// Returns whether `small` broadcasts to `large` when its first dimension is aligned with
// `first_axis`. Dimensions that conflict are left for the op's own shape rule to report.
bool broadcasts_to(const Shape& small, const Shape& large, int64_t first_axis) {
  if (first_axis < 0 || first_axis + small.size() > large.size()) return false;
  for (size_t i = 0; i < small.size(); ++i) {
    if (large[first_axis + i] == 1 && small[i] != 1) return false;
  }
  return true;
}

Variable append_elementwise(const std::string& type, const Variable& x, const Variable& y,
                            int64_t axis) {
  return append_layer(type, {{"X", {x}}, {"Y", {y}}}, {{"axis", axis}});
}

// Appends an elementwise op that broadcasts `y` to the shape of `x`, aligned at `first_axis`.
//
// Flotilla's ops need the dimensions of Y that are not 1 to be adjacent. If a 1 lies between them,
// `x` is transposed to make them adjacent, and the result is transposed back.
Variable append_broadcasting(const std::string& type, const Variable& x, const Variable& y,
                             int64_t first_axis) {
  const size_t rank = x.shape().size();
  Shape aligned_y_shape(rank, 1);
  std::ranges::copy(y.shape(), aligned_y_shape.begin() + first_axis);
  const auto y_varies_along = [&](int64_t axis) { return aligned_y_shape[axis] != 1; };

  Shape permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  const auto varying_begin = std::ranges::find_if(permutation, y_varies_along);
  const auto varying_end = std::stable_partition(varying_begin, permutation.end(), y_varies_along);
  if (std::ranges::is_sorted(permutation)) return append_elementwise(type, x, y, first_axis);

  Shape packed_y_shape;
  std::transform(varying_begin, varying_end, std::back_inserter(packed_y_shape),
                 [&](int64_t axis) { return aligned_y_shape[axis]; });
  Shape inverse_permutation(rank);
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse_permutation[permutation[i]] = i;

  const Variable packed_y = layers::reshape(y, packed_y_shape);
  const Variable transposed_x = layers::transpose(x, permutation);
  const Variable transposed_result =
      append_elementwise(type, transposed_x, packed_y, varying_begin - permutation.begin());
  return layers::transpose(transposed_result, inverse_permutation);
}

// Reshapes `x` to this rank, with its dimensions starting at `first_axis` and 1s around them.
Variable padded_to_rank(const Variable& x, size_t rank, int64_t first_axis) {
  const Shape shape = x.shape();
  if (shape.size() == rank) return x;
  if (first_axis < 0 || first_axis + shape.size() > rank)
    fail_argument("its axis of {} does not fit", first_axis);
  Shape padded(rank, 1);
  std::ranges::copy(shape, padded.begin() + first_axis);
  return layers::reshape(x, padded);
}

// Repeats `x` along each dimension that is 1 in `x`, and is known and larger in `target`.
Variable tiled_to(Variable x, const Shape& target) {
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    if (x.shape()[axis] != 1 || target[axis] <= 1) continue;
    if (target[axis] > kMaxTileCopies)
      fail_argument("both sides repeat, and one over {} times", kMaxTileCopies);
    x = layers::concat(std::vector<Variable>(target[axis], x), axis);
  }
  return x;
}

// Paddle broadcasts either operand, or both, and Flotilla broadcasts only Y. So where X is smaller
// than the result, it is first expanded to the result's shape.
ImportedOutputs import_elementwise(const ForeignOp& op) {
  const std::string& type = op.desc.type;
  const Shape x_shape = op.input().shape();
  const Shape y_shape = op.input("Y").shape();
  const int64_t axis = attr<int64_t>(op.desc, "axis", -1);
  const int64_t rank_difference = std::abs(std::ssize(x_shape) - std::ssize(y_shape));
  const int64_t first_axis = axis == -1 ? rank_difference : axis;
  if (broadcasts_to(y_shape, x_shape, first_axis))
    return {append_broadcasting(type, op.input(), op.input("Y"), first_axis)};

  const size_t rank = std::max(x_shape.size(), y_shape.size());
  const Variable x = padded_to_rank(op.input(), rank, first_axis);
  const Variable y = padded_to_rank(op.input("Y"), rank, first_axis);
  if (x.shape()[0] != 1 && !broadcasts_to(x.shape(), y.shape(), 0))
    return {append_broadcasting(type, tiled_to(x, y.shape()), y, 0)};

  // Tiling cannot expand X along the batch dimension, whose size is unknown. So X is multiplied by
  // a tensor of ones that is computed from Y.
  const Variable full_y = tiled_to(y, x.shape());
  const Variable zeros = layers::clip(full_y, 0, 0);
  const Variable ones = layers::scale(zeros, 1, 1);
  const Variable full_x = append_broadcasting("elementwise_mul", ones, x, 0);
  return {append_broadcasting(type, full_x, full_y, 0)};
}

// Imports `pow`, whose exponent is an attribute, and `elementwise_pow`. Python's ** operator gives
// the latter, with the exponent as a constant tensor.
ImportedOutputs import_power(const ForeignOp& op) {
  double exponent = attr(op.desc, "factor", 1.0);
  if (op.desc.type == "elementwise_pow") {
    const Variable& y = op.input("Y");
    const OpDesc* source = writer_of(global_block_of(y.program()), y.name());
    if (source == nullptr || source->type != "fill_constant" || y.shape() != Shape{1})
      fail_argument("its exponent is not one constant");
    exponent = attr<double>(*source, "value");
  }
  if (exponent != 2 && exponent != 0.5) fail_argument("its exponent is {}, not 2 or 0.5", exponent);
  return {exponent == 2 ? layers::square(op.input()) : layers::sqrt(op.input())};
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
  if (element_count(shape) > kMaxConstantElements)
    fail_argument("it has more than {} elements", kMaxConstantElements);
  // Paddle may store the value as text too, which is preferred because it is not rounded.
  const std::string value_text = attr<std::string>(op.desc, "str_value", "");
  const double value = parse_number<double>(value_text).value_or(attr(op.desc, "value", 0.0));
  const DataType dtype = element_type(attr<int64_t>(op.desc, "dtype", element_number(kFloat32)));
  return {layers::fill_constant(shape, dtype, value)};
}

ImportedOutputs import_cast(const ForeignOp& op) {
  return {layers::cast(op.input(), element_type(attr<int64_t>(op.desc, "out_dtype")))};
}

ImportedOutputs import_assign(const ForeignOp& op) { return {op.input()}; }

}  // namespace

void add_math_import_rules(ImportRules& rules) {
  const Names x = {"X"};
  const Names xy = {"X", "Y"};
  rules["assign"] = {x, {}, import_assign};
  rules["cast"] = {x, {"in_dtype", "out_dtype"}, import_cast};
  rules["clip"] = {x, {"min", "max"}};
  rules["elementwise_pow"] = {xy, {"axis"}, import_power};
  rules["fill_constant"] = {{}, {"shape", "dtype", "value", "str_value"}, import_constant};
  rules["matmul"] = {xy, {"transpose_X", "transpose_Y", "alpha"}};
  rules["matmul_v2"] = {xy, {"trans_x", "trans_y"}};
  rules["mul"] = {xy, {"x_num_col_dims", "y_num_col_dims"}};
  rules["pow"] = {x, {"factor"}, import_power};
  rules["scale"] = {x, {"scale", "bias", "bias_after_scale"}};
  for (const char* type : {"exp", "log", "mean", "sqrt", "square", "sum"}) rules[type] = {x, {}};
  for (const char* type :
       {"elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div"})
    rules[type] = {xy, {"axis"}, import_elementwise};
  for (const char* type : {"reduce_sum", "reduce_mean"})
    rules[type] = {x, {"dim", "keep_dim", "reduce_all"}, import_reduction};
}

}  // namespace flotilla::paddle
