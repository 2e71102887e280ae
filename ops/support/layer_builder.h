// The functions with which layers and optimizers add ops and variables to programs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "flotilla/ops/layers.h"
#include "flotilla/runtime/defaults.h"

namespace flotilla {

// The variables of each of an op's input slots.
using LayerInputs = std::map<std::string, std::vector<Variable>>;

// Appends an op to the default main program, and returns a new variable for each entry of
// `output_slots`. A slot that is listed several times gets that many variables.
std::vector<Variable> append_layer(const std::string& type, const LayerInputs& inputs,
                                   Attributes attrs, const std::vector<std::string>& output_slots);

// Appends an op whose only output slot is "Out", and returns that output.
Variable append_layer(const std::string& type, const LayerInputs& inputs, Attributes attrs = {});

// Returns a name for a new layer of this kind, such as "fc_0". The names of the layer's variables
// start with it.
std::string layer_name(const std::string& kind);

// Call it before layer_name or append_layer, for a layer that keeps anything in the scope. The name
// is then one that no other program has been given either.
void reserve_stored_name(const std::string& kind);

// Returns the name of the layer for which append_layer made `output`.
std::string layer_name_of(const Variable& output);

// Return the default names of a layer's parameters, such as "fc_0.w_0" and "fc_0.b_0".
inline std::string weights_name(const std::string& layer) { return layer + ".w_0"; }
inline std::string bias_name(const std::string& layer) { return layer + ".b_0"; }

// Declares a parameter in the default main program, and initialises it in the default startup
// program. A name or an initializer in `attr` replaces `var.name` or `fallback`. For a table,
// `height` is the number of rows that Xavier initialisation assumes, or -1 if there is no bound.
//
// A persistable variable of the same name is reused if it has the same kind, type and shape. Any
// other variable of that name is an error, and so is an option that the first use did not give.
Variable declare_parameter(VarDesc var, const ParamAttr& attr, const Initializer& fallback,
                           int64_t height = -1);

// Declares a persistable variable that is not a parameter, such as a counter, in `main`. `startup`
// gets an op of this role that fills it with `initial_value`. Names are reused as for parameters.
Variable declare_state(const Program& main, const Program& startup, const VarDesc& var,
                       double initial_value, OpRole role);

// The options of a ParamAttr that the optimizer applies. They travel in the attributes of the
// parameter's variable.
struct ParameterOverrides {
  double learning_rate_factor;
  Regularizer regularizer;
};

// Reads a parameter's overrides. A parameter without a regularizer of its own gets `fallback`.
ParameterOverrides overrides_of(const VarDesc& parameter, const Regularizer& fallback);

}  // namespace flotilla
