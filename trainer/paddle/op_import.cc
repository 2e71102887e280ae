#include "flotilla/trainer/paddle/op_import.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/paddle_types.h"

namespace flotilla::paddle {
namespace {

using Results = std::vector<Variable>;

// So that a damaged program cannot ask for much memory.
constexpr int64_t kLargestConstant = 1 << 20;

// Whether `small` can be repeated to the shape of `large`, if both are lined up from `start`.
bool repeats_to(const Shape& small, const Shape& large, int64_t start) {
  if (start < 0 || start + small.size() > large.size()) return false;
  for (size_t i = 0; i < small.size(); ++i) {
    if (large[start + i] == 1 && small[i] != 1) return false;
  }
  return true;
}

// Ours repeat Y only around one run of dimensions, so a gap in the run is first moved behind it.
Variable apply_repeating(const std::string& type, const Variable& x, const Variable& y,
                         int64_t start) {
  const auto apply = [&](const Variable& left, const Variable& right, int64_t axis) {
    return append_layer(type, {{"X", {left}}, {"Y", {right}}}, {{"axis", axis}});
  };
  const Shape whole = x.shape();
  Shape lined_up(whole.size(), 1);
  std::ranges::copy(y.shape(), lined_up.begin() + start);
  Shape order(whole.size());
  std::iota(order.begin(), order.end(), 0);
  const auto first = std::ranges::find_if(order, [&](int64_t axis) { return lined_up[axis] != 1; });
  const auto gap =
      std::stable_partition(first, order.end(), [&](int64_t axis) { return lined_up[axis] != 1; });
  if (std::ranges::is_sorted(order)) return apply(x, y, start);
  Shape packed;
  std::transform(first, gap, std::back_inserter(packed),
                 [&](int64_t axis) { return lined_up[axis]; });
  Shape back(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
  return layers::transpose(
      apply(layers::transpose(x, order), layers::reshape(y, packed), first - order.begin()), back);
}

// With 1s before and after its dimensions.
Variable with_rank(const Variable& x, size_t rank, int64_t start) {
  const Shape own = x.shape();
  if (own.size() == rank) return x;
  if (start < 0 || start + own.size() > rank) fail_argument("its axis of {} does not fit", start);
  Shape shape(rank, 1);
  std::ranges::copy(own, shape.begin() + start);
  return layers::reshape(x, shape);
}

// Repeated along each dimension that is 1 in it, and larger in `other`.
Variable widened(Variable x, const Shape& other) {
  constexpr int64_t kMostCopies = 4096;
  for (int axis = 0; axis < std::ssize(other); ++axis) {
    if (x.shape()[axis] != 1 || other[axis] <= 1) continue;
    if (other[axis] > kMostCopies)
      fail_argument("both sides repeat, and one over {} times", kMostCopies);
    x = layers::concat(Results(other[axis], x), axis);
  }
  return x;
}

// In Paddle either side may repeat, or both. Here X is first given the result's shape.
Results import_elementwise(const ForeignOp& op) {
  const std::string& type = op.desc.type;
  const Shape left = op.input().shape();
  const Shape right = op.input("Y").shape();
  const int64_t axis = attr<int64_t>(op.desc, "axis", -1);
  const int64_t start = axis == -1 ? std::abs(std::ssize(left) - std::ssize(right)) : axis;
  if (repeats_to(right, left, start))
    return {apply_repeating(type, op.input(), op.input("Y"), start)};
  const size_t rank = std::max(left.size(), right.size());
  const Variable x = with_rank(op.input(), rank, start);
  const Variable y = with_rank(op.input("Y"), rank, start);
  if (x.shape()[0] != 1 && !repeats_to(x.shape(), y.shape(), 0))
    return {apply_repeating(type, widened(x, y.shape()), y, 0)};
  const Variable whole_y = widened(y, x.shape());
  const Variable ones = layers::scale(layers::clip(whole_y, 0, 0), 1, 1);
  return {apply_repeating(type, apply_repeating("elementwise_mul", ones, x, 0), whole_y, 0)};
}

// A table whose var has a height came from a dense embedding.
Results import_lookup(const ForeignOp& op) {
  Variable ids = op.input("Ids");
  if (op.desc.type == "lookup_table_v2") {
    Shape column(ids.shape().size(), 0);
    column.push_back(1);
    ids = layers::reshape(ids, column);
  }
  Attributes attrs = op.input("W").desc().attrs;
  attrs["is_test"] = true;
  if (const int64_t padding = attr<int64_t>(op.desc, "padding_idx", -1); padding != -1)
    attrs["padding_idx"] = padding;
  return {append_layer("lookup_table", {{"W", {op.input("W")}}, {"Ids", {ids}}}, attrs)};
}

Results import_reshape(const ForeignOp& op) {
  const auto shape = attr<Shape>(op.desc, "shape");
  return {layers::reshape(op.input(), shape.empty() ? Shape{1} : shape)};
}

// Dimensions [first, end) become one.
Shape merged(const Shape& shape, size_t first, size_t end) {
  if (first > end || end > shape.size()) fail_argument("{} lacks those axes", shape_text(shape));
  Shape result(shape.begin(), shape.begin() + first);
  result.push_back(element_count(shape, first, end));
  result.insert(result.end(), shape.begin() + end, shape.end());
  return result;
}

Results import_flatten_range(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  return {layers::reshape(
      op.input(), merged(shape, resolve_axis(attr<int64_t>(op.desc, "start_axis", 1), shape),
                         resolve_axis(attr<int64_t>(op.desc, "stop_axis", 1), shape) + 1))};
}

Results import_flatten(const ForeignOp& op) {
  const Shape rows = merged(op.input().shape(), 0, attr<int64_t>(op.desc, "axis", 1));
  return {layers::reshape(op.input(), merged(rows, 1, rows.size()))};
}

Results import_squeeze(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  std::set<size_t> axes;
  for (const int64_t axis : attr<Shape>(op.desc, "axes", {}))
    axes.insert(resolve_axis(axis, shape));
  Shape kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 || !(axes.empty() || axes.contains(axis))) kept.push_back(shape[axis]);
  }
  return {layers::reshape(op.input(), kept.empty() ? Shape{1} : kept)};
}

Variable unsqueezed(const Variable& x, const Shape& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes)
    shape.insert(shape.begin() + resolve_axis(axis, Shape(shape.size() + 1, 1)), 1);
  return layers::reshape(x, shape);
}

Results import_stack(const ForeignOp& op) {
  const int64_t axis = attr<int64_t>(op.desc, "axis", 0);
  if (!op.inputs.contains("X")) fail_argument("it has nothing to stack");
  Results parts = op.inputs.at("X");
  for (Variable& part : parts) part = unsqueezed(part, {axis});
  return {append_layer("concat", {{"X", parts}}, {{"axis", axis}})};
}

Results import_split(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  const size_t axis = resolve_axis(attr<int64_t>(op.desc, "axis", 0), shape);
  auto sections = attr<Shape>(op.desc, "sections", {});
  const int64_t count = std::ssize(names_in(op.desc.outputs, "Out"));
  if (count != 0 && attr<int64_t>(op.desc, "num", 0) == count)
    sections.assign(count, shape[axis] / count);
  if (const auto rest = std::ranges::find(sections, -1); rest != sections.end()) {
    int64_t left = shape[axis];
    for (const int64_t section : sections)
      left -= std::clamp<int64_t>(section, 0, std::max<int64_t>(left, 0));
    *rest = left;
  }
  return layers::split(op.input(), sections, static_cast<int>(axis));
}

Results import_reduction(const ForeignOp& op) {
  Attributes attrs = op.desc.attrs;
  if (attr<Shape>(op.desc, "dim", {0}).empty()) attrs["reduce_all"] = true;
  return {append_layer(op.desc.type, op.inputs, attrs)};
}

Results import_dropout(const ForeignOp& op) {
  if (!attr(op.desc, "is_test", false)) fail_argument("it is set for training");
  if (attr<std::string>(op.desc, "dropout_implementation", "") == "upscale_in_train")
    return {op.input()};
  return {layers::scale(op.input(), 1 - attr(op.desc, "dropout_prob", 0.5))};
}

Results import_layer_norm(const ForeignOp& op) {
  Variable out = append_layer("layer_norm", {{"X", {op.input()}}}, op.desc.attrs, {"Y"}).front();
  const Shape whole = out.shape();
  const Shape shape(
      whole.begin() + resolve_axis(attr<int64_t>(op.desc, "begin_norm_axis", 1), whole),
      whole.end());
  if (op.inputs.contains("Scale"))
    out = layers::elementwise_mul(out, layers::reshape(op.input("Scale"), shape));
  if (op.inputs.contains("Bias"))
    out = layers::elementwise_add(out, layers::reshape(op.input("Bias"), shape));
  return {out};
}

Results import_batch_norm(const ForeignOp& op) {
  if (attr(op.desc, "trainable_statistics", false) ||
      !(attr(op.desc, "is_test", false) || attr(op.desc, "use_global_stats", false)))
    fail_argument("it is set for training");
  const int axis = attr<std::string>(op.desc, "data_layout", "NCHW") == "NHWC" ? -1 : 1;
  const Variable deviation =
      layers::sqrt(layers::scale(op.input("Variance"), 1, attr(op.desc, "epsilon", 1e-5)));
  const Variable centred = layers::elementwise_sub(op.input(), op.input("Mean"), axis);
  const Variable factor = layers::elementwise_div(op.input("Scale"), deviation);
  return {layers::elementwise_add(layers::elementwise_mul(centred, factor, axis), op.input("Bias"),
                                  axis)};
}

Results import_constant(const ForeignOp& op) {
  auto shape = attr<Shape>(op.desc, "shape");
  if (shape.empty()) shape = {1};
  if (element_count(shape) > kLargestConstant)
    fail_argument("it has more than {} elements", kLargestConstant);
  const double value = parse_number<double>(attr<std::string>(op.desc, "str_value", ""))
                           .value_or(attr(op.desc, "value", 0.0));
  return {layers::fill_constant(shape, element_type(attr<int64_t>(op.desc, "dtype", 5)), value)};
}

// Python's ** gives the exponent as a constant tensor.
Results import_power(const ForeignOp& op) {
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

Results import_leaky_relu(const ForeignOp& op) {
  const Variable below = layers::relu(layers::scale(op.input(), -1));
  return {layers::elementwise_sub(layers::relu(op.input()),
                                  layers::scale(below, attr(op.desc, "alpha", 0.02)))};
}

Results import_cast(const ForeignOp& op) {
  return {layers::cast(op.input(), element_type(attr<int64_t>(op.desc, "out_dtype")))};
}

Results import_unsqueeze(const ForeignOp& op) {
  return {unsqueezed(op.input(), attr<Shape>(op.desc, "axes"))};
}

Results import_assign(const ForeignOp& op) { return {op.input()}; }

std::map<std::string, ImportRule, std::less<>> import_rules() {
  const Names x = {"X"};
  const Names xy = {"X", "Y"};
  std::map<std::string, ImportRule, std::less<>> rules = {
      {"assign", {x, {}, import_assign}},
      {"batch_norm",
       {{"X", "Scale", "Bias", "Mean", "Variance"},
        {"epsilon", "data_layout", "is_test", "momentum", "trainable_statistics",
         "use_global_stats"},
        import_batch_norm,
        "Y"}},
      {"cast", {x, {"in_dtype", "out_dtype"}, import_cast}},
      {"clip", {x, {"min", "max"}}},
      {"concat", {x, {"axis"}}},
      {"dropout", {x, {"dropout_prob", "dropout_implementation", "is_test"}, import_dropout}},
      {"elementwise_pow", {xy, {"axis"}, import_power}},
      {"fill_constant", {{}, {"shape", "dtype", "value", "str_value"}, import_constant}},
      {"flatten2", {x, {"axis"}, import_flatten}},
      {"flatten_contiguous_range", {x, {"start_axis", "stop_axis"}, import_flatten_range}},
      {"layer_norm",
       {{"X", "Scale", "Bias"}, {"begin_norm_axis", "epsilon"}, import_layer_norm, "Y"}},
      {"leaky_relu", {x, {"alpha"}, import_leaky_relu}},
      {"matmul", {xy, {"transpose_X", "transpose_Y", "alpha"}}},
      {"matmul_v2", {xy, {"trans_x", "trans_y"}}},
      {"mul", {xy, {"x_num_col_dims", "y_num_col_dims"}}},
      {"pow", {x, {"factor"}, import_power}},
      {"reshape2", {x, {"shape"}, import_reshape}},
      {"scale", {x, {"scale", "bias", "bias_after_scale"}}},
      {"sequence_pool", {x, {"pooltype", "pad_value"}}},
      {"slice", {{"Input"}, {"axes", "starts", "ends", "decrease_axis"}}},
      {"softmax", {x, {"axis"}}},
      {"split", {x, {"axis", "num", "sections"}, import_split}},
      {"squeeze2", {x, {"axes"}, import_squeeze}},
      {"stack", {x, {"axis"}, import_stack, "Y"}},
      {"transpose2", {x, {"axis"}}},
      {"unsqueeze2", {x, {"axes"}, import_unsqueeze}}};
  for (const char* type :
       {"exp", "log", "mean", "relu", "sigmoid", "sqrt", "square", "sum", "tanh"})
    rules[type] = {x, {}};
  for (const char* type :
       {"elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div"})
    rules[type] = {xy, {"axis"}, import_elementwise};
  for (const char* type : {"lookup_table", "lookup_table_v2"})
    rules[type] = {{"W", "Ids"}, {"padding_idx"}, import_lookup};
  for (const char* type : {"reduce_sum", "reduce_mean"})
    rules[type] = {x, {"dim", "keep_dim", "reduce_all"}, import_reduction};
  return rules;
}

}  // namespace

const Variable& ForeignOp::input(const std::string& slot) const {
  name_in(desc.inputs, slot);
  return inputs.at(slot).front();
}

const ImportRule* import_rule(std::string_view type) {
  static const std::map<std::string, ImportRule, std::less<>> rules = import_rules();
  const auto found = rules.find(type);
  return found == rules.end() ? nullptr : &found->second;
}

bool is_immaterial(std::string_view attribute, const std::optional<Attribute>& value) {
  // Bookkeeping, the choice of a kernel, and how the model was trained.
  static const std::set<std::string_view> any_value = {
      "op_callstack",   "op_device",   "op_namescope", "op_role",
      "op_role_var",    "infer_flags", "force_cpu",    "place_type",
      "use_cudnn",      "use_mkldnn",  "entry",        "entry_config",
      "epmap",          "fix_seed",    "grad_inplace", "height_sections",
      "is_distributed", "is_sparse",   "is_test",      "remote_prefetch",
      "seed",           "slot",        "table_class",  "table_names",
      "trainer_id"};
  // Quantisation, fusions and layouts, as they are when switched off.
  static const Attributes idle = {{"Scale_out", 1.0},
                                  {"Scale_x", 1.0},
                                  {"Scale_y", 1.0},
                                  {"scale_out", 1.0},
                                  {"scale_x", 1.0},
                                  {"scale_y", std::vector{1.0}},
                                  {"force_fp32_output", false},
                                  {"fuse_with_relu", false},
                                  {"use_quantizer", false},
                                  {"with_quant_attr", false},
                                  {"head_number", int64_t{1}},
                                  {"in_dtype", int64_t{-1}},
                                  {"out_dtype", int64_t{-1}},
                                  {"data_format", std::string("AnyLayout")},
                                  {"mkldnn_data_type", std::string("float32")},
                                  {"x_data_format", std::string()},
                                  {"y_data_format", std::string()}};
  if (attribute.starts_with("fused_")) return value == Attribute(Shape());
  const auto found = idle.find(attribute);
  return any_value.contains(attribute) || (found != idle.end() && value == found->second);
}

}  // namespace flotilla::paddle
