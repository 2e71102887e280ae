#include "flotilla/ops/support/layer_builder.h"

#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/ops/support/initializer_access.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// Whether the block has the variable already.
bool has_alike(const Block& block, const VarDesc& var) {
  if (!block.has_var(var.name)) return false;
  const VarDesc known = block.var(var.name).desc();
  if (!known.persistable || known.kind != var.kind || known.dtype != var.dtype ||
      known.shape != var.shape) {
    fail_argument("{} cannot be {}, because that name already stands for {}", quote(var.name),
                  describe(var), describe(known));
  }
  return true;
}

}  // namespace

std::vector<Variable> append_layer(const std::string& type, const LayerInputs& inputs,
                                   Attributes attrs, const Names& output_slots) {
  const Program program = default_main_program();
  OpDesc op{.type = type, .attrs = std::move(attrs)};
  for (const auto& [slot, variables] : inputs) {
    for (const Variable& variable : variables) {
      if (variable.program() == program) continue;
      fail_argument(
          "{} was given {}, which is not in the default main program; use a ProgramGuard to add "
          "to another",
          type, quote(variable.name()));
    }
    op.inputs[slot] = names_of(variables);
  }
  const std::string prefix = layer_name(type);
  Names names;
  for (const std::string& slot : output_slots) {
    names.push_back(fmt::format("{}.tmp_{}", prefix, names.size()));
    op.outputs[slot].push_back(names.back());
  }
  program.global_block().append_op(std::move(op));
  std::vector<Variable> outputs;
  for (const std::string& name : names) outputs.push_back(program.global_block().var(name));
  return outputs;
}

Variable append_layer(const std::string& type, const LayerInputs& inputs, Attributes attrs) {
  return append_layer(type, inputs, std::move(attrs), {"Out"}).front();
}

Variable declare_stored(const Program& main, const Program& startup, VarDesc var,
                        OpDesc initialize) {
  var.persistable = true;
  if (main == startup) fail_argument("the main program cannot be its own startup program");
  if (var.kind == VarKind::kTensor && element_count(var.shape) < 1) {
    fail_argument("{} needs a shape of known, positive dimensions, not {}", quote(var.name),
                  shape_text(var.shape));
  }
  const bool in_main = has_alike(main.global_block(), var);
  if (!has_alike(startup.global_block(), var)) {
    startup.global_block().create_var(var);
    startup.global_block().append_op(std::move(initialize));
  }
  return in_main ? main.global_block().var(var.name) : main.global_block().create_var(var);
}

Variable declare_parameter(VarDesc model, const ParamAttr& attr, const Initializer& fallback,
                           int64_t height) {
  if (!attr.name.empty()) model.name = attr.name;
  if (model.dtype == kInt64) {
    fail_argument("the parameter {} must be float32 or float64, not int64", quote(model.name));
  }
  model.is_parameter = true;
  model.stop_gradient = !attr.trainable;
  expect_option("a parameter's learning_rate", attr.learning_rate, 0);
  if (attr.learning_rate != 1) model.attrs["learning_rate"] = attr.learning_rate;
  if (attr.regularizer) model.attrs.merge(attributes_of(*attr.regularizer));
  VarDesc sized = model;
  if (model.kind == VarKind::kTable) sized.shape[0] = height;
  return declare_stored(default_main_program(), default_startup_program(), model,
                        InitializerAccess::op_for(sized, attr.initializer, fallback));
}

std::string layer_name(const std::string& kind) { return default_main_program().unique_name(kind); }

namespace layers {

Variable data(const std::string& name, Shape shape, DataType dtype, const DataOptions& options) {
  return default_main_program().global_block().create_var({.name = name,
                                                           .dtype = dtype,
                                                           .shape = std::move(shape),
                                                           .lod_level = options.lod_level,
                                                           .stop_gradient = true});
}

std::vector<Variable> custom(const std::string& type, const LayerInputs& inputs, Attributes attrs,
                             const Names& output_slots) {
  return append_layer(type, inputs, std::move(attrs), output_slots);
}

Variable create_parameter(Shape shape, DataType dtype, const ParamAttr& attr) {
  return declare_parameter(
      {.name = layer_name("create_parameter") + ".w_0", .dtype = dtype, .shape = std::move(shape)},
      attr, initializer::xavier_uniform());
}

}  // namespace layers
}  // namespace flotilla
