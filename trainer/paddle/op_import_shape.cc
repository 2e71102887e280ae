// Import rules for the ops that only rearrange elements. Flotilla has no tensors of rank 0, so a
// result that has no dimensions in Paddle gets the shape [1].
#include <algorithm>
#include <set>

#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/op_import.h"

namespace flotilla::paddle {
namespace {

ImportedOutputs import_reshape(const ForeignOp& op) {
  const auto shape = attr<Shape>(op.desc, "shape");
  return {layers::reshape(op.input(), shape.empty() ? Shape{1} : shape)};
}

// Returns `shape` with the axes in [first, end) merged into one.
Shape with_axes_merged(const Shape& shape, size_t first, size_t end) {
  if (first > end || end > shape.size()) fail_argument("{} lacks those axes", shape_text(shape));
  Shape result(shape.begin(), shape.begin() + first);
  result.push_back(element_count(shape, first, end));
  result.insert(result.end(), shape.begin() + end, shape.end());
  return result;
}

ImportedOutputs import_flatten_range(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  const size_t end = resolve_axis(attr<int64_t>(op.desc, "stop_axis", 1), shape) + 1;
  const size_t first = resolve_axis(attr<int64_t>(op.desc, "start_axis", 1), shape);
  return {layers::reshape(op.input(), with_axes_merged(shape, first, end))};
}

// The result is a matrix. The axes before `axis` become its rows, and the others its columns.
ImportedOutputs import_flatten(const ForeignOp& op) {
  const int64_t axis = attr<int64_t>(op.desc, "axis", 1);
  const Shape rows_merged = with_axes_merged(op.input().shape(), 0, axis);
  const Shape matrix = with_axes_merged(rows_merged, 1, rows_merged.size());
  return {layers::reshape(op.input(), matrix)};
}

// Removes those of the listed axes whose size is 1. An empty list means every axis.
ImportedOutputs import_squeeze(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  std::set<size_t> axes;
  for (const int64_t axis : attr<Shape>(op.desc, "axes", {}))
    axes.insert(resolve_axis(axis, shape));
  Shape kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_listed = axes.empty() || axes.contains(axis);
    if (shape[axis] != 1 || !is_listed) kept.push_back(shape[axis]);
  }
  return {layers::reshape(op.input(), kept.empty() ? Shape{1} : kept)};
}

// Inserts a dimension of 1 at each axis in turn. An axis is a position in the enlarged shape.
Variable unsqueezed(const Variable& x, const Shape& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    const size_t position = resolve_axis(axis, Shape(shape.size() + 1, 1));
    shape.insert(shape.begin() + position, 1);
  }
  return layers::reshape(x, shape);
}

ImportedOutputs import_unsqueeze(const ForeignOp& op) {
  return {unsqueezed(op.input(), attr<Shape>(op.desc, "axes"))};
}

ImportedOutputs import_stack(const ForeignOp& op) {
  const int64_t axis = attr<int64_t>(op.desc, "axis", 0);
  if (!op.inputs.contains("X")) fail_argument("it has nothing to stack");
  std::vector<Variable> parts = op.inputs.at("X");
  for (Variable& part : parts) part = unsqueezed(part, {axis});
  return {append_layer("concat", {{"X", parts}}, {{"axis", axis}})};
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
  rules["reshape2"] = {x, {"shape"}, import_reshape};
  rules["slice"] = {{"Input"}, {"axes", "starts", "ends", "decrease_axis"}};
  rules["split"] = {x, {"axis", "num", "sections"}, import_split};
  rules["squeeze2"] = {x, {"axes"}, import_squeeze};
  rules["stack"] = {.inputs = x, .attributes = {"axis"}, .convert = import_stack, .output = "Y"};
  rules["transpose2"] = {x, {"axis"}};
  rules["unsqueeze2"] = {x, {"axes"}, import_unsqueeze};
}

}  // namespace flotilla::paddle
