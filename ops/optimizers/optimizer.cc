#include "flotilla/ops/optimizers/learning_rate_access.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/ops/support/initializer_access.h"
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/registry/shape_context.h"
#include "flotilla/runtime/tensor/shape.h"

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

std::string append_learning_rate(Program main, const Program& startup, const LearningRate& rate,
                                 DataType dtype) {
  std::string name = main.unique_name("learning_rate");
  const std::string step =
      declare_constant(main, startup, {.name = name + ".step", .dtype = kInt64, .shape = {1}}, 0);
  Attributes attrs = LearningRateAccess::schedule(rate);
  attrs["dtype"] = std::string(dtype_name(dtype));
  main.global_block().append_op({"learning_rate",
                                 {{"Step", {step}}},
                                 {{"Out", {name}}, {"StepOut", {step}}},
                                 attrs,
                                 OpRole::kLearningRate});
  return name;
}

// Returns the names of the results.
Names append_clip_by_norm(const Program& main, const Names& gradients, double max_norm,
                          const char* suffix) {
  Names clipped = gradients;
  for (std::string& name : clipped) name += suffix;
  main.global_block().append_op({"clip_by_norm",
                                 {{"X", gradients}},
                                 {{"Out", clipped}},
                                 {{"max_norm", max_norm}},
                                 OpRole::kOptimize});
  return clipped;
}

// Appends the ops of one parameter's update.
class UpdateBuilder {
 public:
  UpdateBuilder(const Variable& parameter, std::string gradient, std::string rate)
      : block_(parameter.block()),
        parameter_(parameter.desc()),
        pair_{parameter.name(), gradient},
        gradient_(std::move(gradient)),
        rate_(std::move(rate)) {}

  void clip(const GradientClip& bounds) {
    if (!bounds.max_value) return;
    gradient_ = derive(
        "clip_by_value", {{"X", {gradient_}}},
        {{"min", bounds.min_value.value_or(-*bounds.max_value)}, {"max", *bounds.max_value}});
  }

  void regularize(const Regularizer& fallback) {
    const OpDesc own{.attrs = parameter_.attrs};
    const Regularizer used{attr(own, "l1", fallback.l1), attr(own, "l2", fallback.l2)};
    if (used.l1 == 0 && used.l2 == 0) return;
    gradient_ = derive("regularize", {{"X", {gradient_}}, {"Param", {parameter_.name}}},
                       attributes_of(used));
  }

  void update(const std::string& type, const Attributes& attrs,
              const std::vector<std::pair<OptimizerState, double>>& states,
              const Program& startup) {
    const std::string& name = parameter_.name;
    if (const double factor = attr({.attrs = parameter_.attrs}, "learning_rate", 1.0);
        factor != 1) {
      rate_ = derive("scale", {{"X", {rate_}}}, {{"scale", factor}});
    }
    OpDesc op{type,
              {{"Param", {name}}, {"Grad", {gradient_}}, {"LearningRate", {rate_}}},
              {{"ParamOut", {name}}},
              attrs};
    for (const auto& [state, initial_value] : states) {
      if (state.per_element && parameter_.kind == VarKind::kTable) {
        startup.global_block().append_op({"add_table_state",
                                          {{"W", {name}}},
                                          {{"Out", {name}}},
                                          {{"state", state.name}, {"value", initial_value}},
                                          OpRole::kOptimize});
        continue;
      }
      VarDesc var{.name = fmt::format("{}_{}_0", name, state.name),
                  .dtype = parameter_.dtype,
                  .shape = state.per_element ? parameter_.shape : Shape{1}};
      const double lead = parameter_.kind == VarKind::kTable ? initial_value : 1;
      if (parameter_.kind == VarKind::kTable) var.attrs[kLeadOverPaddle] = lead;
      op.inputs[state.slot] = {
          declare_constant(block_.program(), startup, var, lead * initial_value)};
      op.outputs[fmt::format("{}Out", state.slot)] = {var.name};
    }
    append(std::move(op));
  }

 private:
  std::string derive(const std::string& type, Slots inputs, Attributes attrs) {
    std::string name = fmt::format("{}@{}", parameter_.name, type);
    append({type, std::move(inputs), {{"Out", {name}}}, std::move(attrs)});
    return name;
  }

  void append(OpDesc op) {
    op.role = OpRole::kOptimize;
    op.attrs[kUpdatedPair] = pair_;
    block_.append_op(std::move(op));
  }

  Block block_;
  VarDesc parameter_;
  Names pair_;
  std::string gradient_;
  std::string rate_;
};

}  // namespace

std::map<std::string, std::string> trained_parameters(const BlockDesc& block) {
  std::map<std::string, std::string> gradients;
  for (const OpDesc& op : block.ops) {
    const Names pair = attr<Names>(op, kUpdatedPair, {});
    if (!pair.empty()) gradients[pair.front()] = pair.back();
  }
  return gradients;
}

Attributes attributes_of(const Regularizer& regularizer) {
  expect_option("a regularizer's l1", regularizer.l1, 0);
  expect_option("a regularizer's l2", regularizer.l2, 0);
  return {{"l1", regularizer.l1}, {"l2", regularizer.l2}};
}

void expect_option(const char* name, double value, double low, double high) {
  if (value >= low && value < high) return;
  fail_argument("{} is {}; it must be at least {} and {}", name, value, low,
                std::isinf(high) ? "finite" : fmt::format("less than {}", high));
}

Optimizer::Optimizer(Recipe recipe) : recipe_(std::make_shared<const Recipe>(std::move(recipe))) {
  attributes_of(recipe_->regularization);
  const GradientClip& clip = recipe_->grad_clip;
  expect_option("global_norm", clip.global_norm.value_or(1), kLeastEpsilon);
  expect_option("norm", clip.norm.value_or(1), kLeastEpsilon);
  if (clip.max_value) expect_option("max_value", *clip.max_value, clip.min_value.value_or(0));
  if (clip.min_value && !clip.max_value)
    fail_argument("clipping to a min_value needs a max_value too");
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
  const Program main = gradients.front().parameter.program();
  const Program startup = startup_program ? *startup_program : default_startup_program();
  for (const ParameterGradient& pair : gradients) check_pair(pair, main, startup);

  Names names;
  for (const ParameterGradient& pair : gradients) names.push_back(pair.gradient.name());
  const GradientClip& clip = recipe_->grad_clip;
  if (clip.global_norm) names = append_clip_by_norm(main, names, *clip.global_norm, "@global_norm");
  for (std::string& name : names) {
    if (clip.norm) name = append_clip_by_norm(main, {name}, *clip.norm, "@norm").front();
  }
  const std::string rate = append_learning_rate(main, startup, recipe_->learning_rate,
                                                gradients.front().gradient.dtype());
  for (size_t i = 0; i < gradients.size(); ++i) {
    UpdateBuilder builder(gradients[i].parameter, names[i], rate);
    builder.clip(clip);
    builder.regularize(recipe_->regularization);
    builder.update(recipe_->op_type, recipe_->attrs, recipe_->states, startup);
  }
}

}  // namespace flotilla
