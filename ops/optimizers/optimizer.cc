#include "flotilla/ops/initializer_access.h"
#include "flotilla/ops/layer_builder.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/shape_context.h"

namespace flotilla {
namespace {

std::string declare_constant(const Program& main, const Program& startup, const VarDesc& var,
                             double value) {
  OpDesc fill = InitializerAccess::op_for(var, initializer::constant(value), {});
  fill.role = OpRole::kOptimize;
  return declare_stored(main, startup, var, std::move(fill)).name();
}

void check_pair(const ParameterGradient& pair, const Program& main, const Program& startup) {
  const VarDesc parameter = pair.parameter.desc();
  expect_var(parameter.is_parameter, parameter, "a parameter");
  if (pair.parameter.program() != main || pair.gradient.program() != main) {
    fail_argument("{} or its gradient is not in the same program as the others",
                  quote(parameter.name));
  }
  if (!startup.global_block().has_var(parameter.name)) {
    fail_argument(
        "the startup program does not initialise {}; pass the one that was the default when that "
        "parameter was made",
        quote(parameter.name));
  }
  if (writer_of(global_block_of(main), parameter.name) != nullptr) {
    fail(ErrorCode::kFailedPrecondition, "the program already updates {}", quote(parameter.name));
  }
}

}  // namespace

void expect_option(const char* name, double value, double low, double high) {
  if (value >= low && value < high) return;
  fail_argument("{} is {}; it must be at least {} and {}", name, value, low,
                std::isinf(high) ? "finite" : fmt::format("less than {}", high));
}

Optimizer::Optimizer(Recipe recipe) : recipe_(std::make_shared<const Recipe>(std::move(recipe))) {
  expect_option("learning_rate", recipe_->learning_rate, 0);
}

std::vector<ParameterGradient> Optimizer::minimize(const Variable& loss,
                                                   std::optional<Program> startup) const {
  std::vector<ParameterGradient> gradients = backward(loss);
  apply_gradients(gradients, std::move(startup));
  return gradients;
}

void Optimizer::apply_gradients(const std::vector<ParameterGradient>& gradients,
                                std::optional<Program> startup_program) const {
  if (gradients.empty()) fail_argument("there are no parameters to train");
  Program main = gradients.front().parameter.program();
  const Program startup = startup_program ? *startup_program : default_startup_program();
  for (const ParameterGradient& pair : gradients) check_pair(pair, main, startup);

  const std::string rate = declare_constant(main, startup,
                                            {.name = main.unique_name("learning_rate"),
                                             .dtype = gradients.front().gradient.dtype(),
                                             .shape = {1}},
                                            recipe_->learning_rate);
  for (const auto& [parameter_handle, gradient] : gradients) {
    const VarDesc parameter = parameter_handle.desc();
    OpDesc update{
        recipe_->op_type,
        {{"Param", {parameter.name}}, {"Grad", {gradient.name()}}, {"LearningRate", {rate}}},
        {{"ParamOut", {parameter.name}}},
        recipe_->attrs,
        OpRole::kOptimize};
    update.attrs[kUpdatedPair] = Names{parameter.name, gradient.name()};
    for (const auto& [state, initial_value] : recipe_->states) {
      if (state.per_element && parameter.kind == VarKind::kTable) {
        startup.global_block().append_op({"add_table_state",
                                          {{"W", {parameter.name}}},
                                          {{"Out", {parameter.name}}},
                                          {{"state", state.name}, {"value", initial_value}},
                                          OpRole::kOptimize});
        continue;
      }
      const VarDesc var{.name = fmt::format("{}_{}_0", parameter.name, state.name),
                        .dtype = parameter.dtype,
                        .shape = state.per_element ? parameter.shape : Shape{1}};
      update.inputs[state.slot] = {declare_constant(main, startup, var, initial_value)};
      update.outputs[fmt::format("{}Out", state.slot)] = {var.name};
    }
    main.global_block().append_op(std::move(update));
  }
}

}  // namespace flotilla
