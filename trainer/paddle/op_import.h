// How each of Paddle's ops becomes ours.
#pragma once

#include <functional>

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/runtime/program/op_desc.h"

namespace flotilla::paddle {

// An op of Paddle's, whose inputs have been converted.
struct ForeignOp {
  const Variable& input(const std::string& slot = "X") const;

  OpDesc desc;  // With only the attributes that its rule names.
  LayerInputs inputs;
};

struct ImportRule {
  Names inputs;
  Names attributes;
  // Appends to the default main program, and returns what stands for the slot `output`. By default
  // the op is ours as it is.
  std::function<std::vector<Variable>(const ForeignOp&)> convert = {};
  std::string output = "Out";
};

// Null if the op is not supported.
const ImportRule* import_rule(std::string_view type);

// Whether an attribute that no rule names has no bearing on a prediction, with this value.
bool is_immaterial(std::string_view attribute, const std::optional<Attribute>& value);

}  // namespace flotilla::paddle
