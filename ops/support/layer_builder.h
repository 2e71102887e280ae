// What layers and optimizers use to add to programs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "flotilla/ops/layers.h"

namespace flotilla {

using LayerInputs = std::map<std::string, std::vector<Variable>>;

// Appends an op to the default main program, with a new variable for each entry of `output_slots`.
std::vector<Variable> append_layer(const std::string& type, const LayerInputs& inputs,
                                   Attributes attrs, const std::vector<std::string>& output_slots);

// The same for an op whose only output is "Out".
Variable append_layer(const std::string& type, const LayerInputs& inputs, Attributes attrs = {});

// Declares a persistable variable in `main`, and has `startup` run `initialize` for it. A variable
// that exists already is reused, if it is alike.
Variable declare_stored(const Program& main, const Program& startup, VarDesc var,
                        OpDesc initialize);

// A parameter of the default programs, called `model.name` unless `attr` names it. `height` is the
// number of rows that Xavier initialisation should assume of a table.
Variable declare_parameter(VarDesc model, const ParamAttr& attr, const Initializer& fallback,
                           int64_t height = -1);

// A new prefix for the names of one layer's parameters, such as "fc_0".
std::string layer_name(const std::string& kind);

}  // namespace flotilla
