// The rules that convert each of Paddle's ops into Flotilla's ops.
#pragma once

#include <functional>
#include <optional>

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/runtime/program/op_desc.h"

namespace flotilla::paddle {

// One op of a Paddle program, whose inputs have already been converted.
struct ForeignOp {
  // Returns the variable in an input slot. Throws unless the slot has exactly one.
  const Variable& input(const std::string& slot = "X") const;

  // Returns the sizes in a slot that has a variable for each dimension. Without that slot, they are
  // those of `shape`.
  Sizes sizes(const std::string& slot, const Shape& shape) const;

  OpDesc desc;         // Paddle's op, with only the attributes that its rule names.
  LayerInputs inputs;  // For each input slot, the variables of the converted program.
};

using ImportedOutputs = std::vector<Variable>;

// How to import one type of op.
struct ImportRule {
  // The input slots and the attributes that the rule understands. An op with any other input, or
  // with another attribute that could change a prediction, is refused.
  Names inputs;
  Names attributes;
  // Appends equivalent ops to the default main program, and returns the variables that replace
  // those in the slots `outputs`. If it is empty, Flotilla has the same op, which is copied.
  std::function<ImportedOutputs(const ForeignOp&)> convert = {};
  Names outputs = {"Out"};
};

// Returns the attribute in which Paddle's assign_value op has values of this type.
inline std::string values_attribute(DataType dtype) {
  return std::string(dtype == kFloat32 ? "fp32" : dtype_name(dtype)) + "_values";
}

// Returns the rule for a type of op, or null if the op is not supported.
const ImportRule* import_rule(std::string_view type);

// Returns whether an attribute that the op's rule does not name can be dropped, because with this
// value it has no effect on a prediction.
bool is_immaterial(std::string_view attribute, const std::optional<Attribute>& value);

// Rules by Paddle's name for the op. Each family of ops adds its own from its own file.
using ImportRules = std::map<std::string, ImportRule, std::less<>>;
void add_math_import_rules(ImportRules& rules);
void add_shape_import_rules(ImportRules& rules);
void add_nn_import_rules(ImportRules& rules);

}  // namespace flotilla::paddle
