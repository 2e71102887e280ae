#include "flotilla/ops/support/layer_builder.h"

#include <algorithm>
#include "flotilla/ops/support/initializer_access.h"
#include "flotilla/ops/support/option_checks.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/stored_names.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// Returns whether the block already has `var`. Throws if the name stands for something else there.
bool has_matching_var(const Block& block, const VarDesc& var) {
  if (!block.has_var(var.name)) return false;
  const VarDesc known = block.var(var.name).desc();
  if (!known.persistable || known.kind != var.kind || known.dtype != var.dtype ||
      known.shape != var.shape) {
    fail_argument("{} cannot be {}, because that name already stands for {}", quote(var.name),
                  describe(var), describe(known));
  }
  return true;
}

// Declares `var` in both programs, and has `startup` run `initialize` for it.
Variable declare_persistable(const Program& main, const Program& startup, VarDesc var,
                             OpDesc initialize) {
  var.persistable = true;
  if (main == startup) fail_argument("the main program cannot be its own startup program");
  if (var.kind == VarKind::kTensor && element_count(var.shape) < 1) {
    fail_argument("{} needs a shape of known, positive dimensions, not {}", quote(var.name),
                  shape_text(var.shape));
  }
  const bool in_main = has_matching_var(main.global_block(), var);
  if (!has_matching_var(startup.global_block(), var)) {
    startup.global_block().create_var(var);
    startup.global_block().append_op(std::move(initialize));
  }
  return in_main ? main.global_block().var(var.name) : main.global_block().create_var(var);
}

[[noreturn]] void fail_second_option(const VarDesc& var, std::string_view option) {
  fail_argument(
      "the parameter {} is shared, and was first made with another {}; give its options where it "
      "is first used",
      quote(var.name), option);
}

// An option that is left at its default says nothing, so it does not conflict.
void expect_same_options(const VarDesc& var, const VarDesc& first,
                         bool (*is_compared)(std::string_view)) {
  for (const auto& [option, value] : var.attrs) {
    const auto known = first.attrs.find(option);
    if (!is_compared(option) || (known != first.attrs.end() && known->second == value)) continue;
    fail_second_option(var, option == "l1" || option == "l2" ? "regularizer" : option);
  }
}

bool is_table_limit(std::string_view option) {
  return option != "learning_rate" && option != "l1" && option != "l2";
}

// A program trains a shared parameter in one way. Programs that share a startup program may each
// train it in their own, but it is made only once, with the limits of its first use.
void reconcile_with_first_use(VarDesc& var, const std::optional<OpDesc>& chosen_initializer) {
  const Program main = default_main_program();
  const Program startup = default_startup_program();
  if (has_matching_var(main.global_block(), var)) {
    const VarDesc& first = var_in(global_block_of(main), var.name);
    expect_same_options(var, first, [](std::string_view) { return true; });
    if (var.stop_gradient && !first.stop_gradient) fail_second_option(var, "trainable");
  }
  if (!has_matching_var(startup.global_block(), var)) return;
  const BlockDesc& block = global_block_of(startup);
  const VarDesc& first = var_in(block, var.name);
  expect_same_options(var, first, is_table_limit);
  for (const auto& option : first.attrs) {
    if (is_table_limit(option.first)) var.attrs.insert(option);
  }
  if (chosen_initializer && std::ranges::count(block.ops, *chosen_initializer) == 0)
    fail_second_option(var, "initializer");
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

std::string layer_name(const std::string& kind) { return default_main_program().unique_name(kind); }

void reserve_stored_name(const std::string& kind) {
  StoredNames::current()->reserve(default_main_program(), kind);
}

std::string layer_name_of(const Variable& output) {
  return output.name().substr(0, output.name().find('.'));
}

Variable declare_parameter(VarDesc var, const ParamAttr& attr, const Initializer& fallback,
                           int64_t height) {
  if (!attr.name.empty()) var.name = attr.name;
  if (!is_float(var.dtype)) {
    fail_argument("the parameter {} must be float32 or float64, not {}", quote(var.name),
                  dtype_name(var.dtype));
  }
  var.is_parameter = true;
  var.stop_gradient = !attr.trainable;
  expect_option("a parameter's learning_rate", attr.learning_rate, 0);
  if (attr.learning_rate != 1) var.attrs["learning_rate"] = attr.learning_rate;
  if (attr.regularizer) {
    check_regularizer(*attr.regularizer);
    var.attrs.insert({{"l1", attr.regularizer->l1}, {"l2", attr.regularizer->l2}});
  }
  VarDesc sized = var;
  if (var.kind == VarKind::kTable) sized.shape[0] = height;
  OpDesc initialize = InitializerAccess::op_for(sized, attr.initializer, fallback);
  var.persistable = true;
  reconcile_with_first_use(var, InitializerAccess::is_default(attr.initializer)
                                    ? std::nullopt
                                    : std::optional(initialize));
  if (attr.name.empty())
    ProgramAccess::edit(default_main_program()).name_series[var.name] =
        StoredNames::current()->id();
  return declare_persistable(default_main_program(), default_startup_program(), var,
                             std::move(initialize));
}

Variable declare_state(const Program& main, const Program& startup, const VarDesc& var,
                       double initial_value, OpRole role) {
  OpDesc fill = InitializerAccess::op_for(var, initializer::constant(initial_value), {});
  fill.role = role;
  return declare_persistable(main, startup, var, std::move(fill));
}

ParameterOverrides overrides_of(const VarDesc& parameter, const Regularizer& fallback) {
  const OpDesc overrides{.attrs = parameter.attrs};
  return {attr(overrides, "learning_rate", 1.0),
          {attr(overrides, "l1", fallback.l1), attr(overrides, "l2", fallback.l2)}};
}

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

Variable create_global_var(Shape shape, double value, DataType dtype, const std::string& name) {
  reserve_stored_name("global_var");
  const VarDesc var{.name = name.empty() ? layer_name("global_var") : name,
                    .dtype = dtype,
                    .shape = std::move(shape),
                    .stop_gradient = true};
  return declare_state(default_main_program(), default_startup_program(), var, value,
                       OpRole::kForward);
}

Variable create_parameter(Shape shape, DataType dtype, const ParamAttr& attr) {
  reserve_stored_name("create_parameter");
  return declare_parameter({.name = weights_name(layer_name("create_parameter")),
                            .dtype = dtype,
                            .shape = std::move(shape)},
                           attr, initializer::xavier_uniform());
}

}  // namespace layers
}  // namespace flotilla
