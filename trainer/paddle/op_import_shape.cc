// Import rules for the ops that only rearrange elements. A result that has no dimensions in Paddle
// gets the shape [1], as those of Flotilla's own reductions have.
#include <algorithm>
#include <set>

#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/op_import.h"

namespace flotilla::paddle {
namespace {

ImportedOutputs import_reshape(const ForeignOp& op) {
  const auto shape = attr<Shape>(op.desc, "shape");
  return {
      layers::reshape_to(op.input(), op.sizes("ShapeTensor", shape.empty() ? Shape{1} : shape))};
}

// Returns `shape` with the axes in [first, end) merged into one.
Shape with_axes_merged(const Shape& shape, size_t first, size_t end) {
  if (first > end || end > shape.size()) fail_argument("{} lacks those axes", shape_text(shape));
  Shape result(shape.begin(), shape.begin() + first);
  result.push_back(element_count(shape, first, end));
  result.insert(result.end(), shape.begin() + end, shape.end());
  return result;
}

int axis_attribute(const ForeignOp& op, const char* name, int64_t fallback) {
  return static_cast<int>(std::clamp<int64_t>(attr(op.desc, name, fallback), INT32_MIN, INT32_MAX));
}

ImportedOutputs import_flatten_range(const ForeignOp& op) {
  return {layers::flatten(op.input(), axis_attribute(op, "start_axis", 1),
                          axis_attribute(op, "stop_axis", 1))};
}

// The result is a matrix. The axes before `axis` become its rows, and the others its columns.
ImportedOutputs import_flatten(const ForeignOp& op) {
  const int64_t axis = attr<int64_t>(op.desc, "axis", 1);
  const Shape rows_merged = with_axes_merged(op.input().shape(), 0, axis);
  const Shape matrix = with_axes_merged(rows_merged, 1, rows_merged.size());
  return {layers::reshape(op.input(), matrix)};
}

ImportedOutputs import_squeeze(const ForeignOp& op) {
  const Variable out = layers::squeeze(op.input(), attr<Shape>(op.desc, "axes", {}));
  return {out.shape().empty() ? layers::reshape(out, {1}) : out};
}

ImportedOutputs import_unsqueeze(const ForeignOp& op) {
  return {layers::unsqueeze(op.input(), attr<Shape>(op.desc, "axes"))};
}

ImportedOutputs import_stack(const ForeignOp& op) {
  if (!op.inputs.contains("X")) fail_argument("it has nothing to stack");
  return {layers::stack(op.inputs.at("X"), axis_attribute(op, "axis", 0))};
}

ImportedOutputs import_expand(const ForeignOp& op) {
  return {
      layers::expand(op.input(), op.sizes("expand_shapes_tensor", attr<Shape>(op.desc, "shape")))};
}

ImportedOutputs import_tile(const ForeignOp& op) {
  return {layers::tile(op.input(),
                       op.sizes("repeat_times_tensor", attr<Shape>(op.desc, "repeat_times")))};
}

// Paddle takes a column of positions as a list.
ImportedOutputs import_gather(const ForeignOp& op) {
  return {layers::gather(op.input(), layers::flatten(op.input("Index")),
                         axis_attribute(op, "axis", 0))};
}

// Paddle gives either a number of equal sections or a list of sizes, in which -1 means the rest.
ImportedOutputs import_split(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  const size_t axis = resolve_axis(attr<int64_t>(op.desc, "axis", 0), shape);
  auto sections = attr<Shape>(op.desc, "sections", {});
  const int64_t output_count = std::ssize(names_in(op.desc.outputs, "Out"));
  if (output_count != 0 && attr<int64_t>(op.desc, "num", 0) == output_count)
    sections.assign(output_count, shape[axis] / output_count);
  if (const auto inferred = std::ranges::find(sections, -1); inferred != sections.end()) {
    int64_t remaining = shape[axis];
    // The clamp keeps a damaged program's sizes from overflowing the subtraction.
    for (const int64_t section : sections)
      remaining -= std::clamp<int64_t>(section, 0, std::max<int64_t>(remaining, 0));
    *inferred = remaining;
  }
  return layers::split(op.input(), sections, static_cast<int>(axis));
}

}  // namespace

void add_shape_import_rules(ImportRules& rules) {
  const Names x = {"X"};
  rules["concat"] = {x, {"axis"}};
  rules["flatten2"] = {x, {"axis"}, import_flatten};
  rules["flatten_contiguous_range"] = {x, {"start_axis", "stop_axis"}, import_flatten_range};
  rules["expand_v2"] = {{"X", "expand_shapes_tensor"}, {"shape"}, import_expand};
  rules["gather"] = {{"X", "Index"}, {"axis", "overwrite"}, import_gather};
  rules["shape"] = {{"Input"}, {}};
  rules["tile"] = {{"X", "repeat_times_tensor"}, {"repeat_times"}, import_tile};
  rules["reshape2"] = {{"X", "ShapeTensor"}, {"shape"}, import_reshape};
  rules["slice"] = {{"Input"}, {"axes", "starts", "ends", "decrease_axis"}};
  rules["split"] = {x, {"axis", "num", "sections"}, import_split};
  rules["squeeze2"] = {x, {"axes"}, import_squeeze};
  rules["stack"] = {.inputs = x, .attributes = {"axis"}, .convert = import_stack, .outputs = {"Y"}};
  rules["transpose2"] = {x, {"axis"}};
  rules["unsqueeze2"] = {x, {"axes"}, import_unsqueeze};
}

}  // namespace flotilla::paddle
