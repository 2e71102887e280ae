// The part that all optimizers share: it appends clipping, the learning rate, regularisation and
// each parameter's update op to a program.
#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/runtime/program/stored_names.h"
#include "flotilla/runtime/registry/shape_context.h"
#include "flotilla/runtime/table/show_click.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// Throws unless `main` can train this parameter, and does not update it yet.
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

// Appends the op that computes each step's rate, and returns the name of its result.
std::string append_learning_rate(Program main, const Program& startup, const LearningRate& rate,
                                 DataType dtype) {
  StoredNames::current()->reserve(main, "learning_rate");
  std::string name = main.unique_name("learning_rate");
  if (const OpDesc schedule{.attrs = LearningRateAccess::schedule(rate)};
      attr(schedule, "is_stored", false)) {
    declare_state(main, startup, {.name = name, .dtype = dtype, .shape = {1}}, rate.at(0),
                  OpRole::kOptimize);
    // As its writer, this op takes the rate to wherever the updates run.
    main.global_block().append_op(
        {"assign", {{"X", {name}}}, {{"Out", {name}}}, {}, OpRole::kLearningRate});
    return name;
  }
  const VarDesc counter{.name = name + ".step", .dtype = kInt64, .shape = {1}};
  const std::string step = declare_state(main, startup, counter, 0, OpRole::kOptimize).name();
  Attributes attrs = LearningRateAccess::schedule(rate);
  attrs["dtype"] = std::string(dtype_name(dtype));
  main.global_block().append_op({"learning_rate",
                                 {{"Step", {step}}},
                                 {{"Out", {name}}, {"StepOut", {step}}},
                                 attrs,
                                 OpRole::kLearningRate});
  return name;
}

// Appends an op that clips these gradients by their joint norm. Returns the names of its results,
// which end in `suffix`.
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

// Appends the ops of one parameter's update. The caller calls `densify`, `clip`, `regularize` and
// `update`, in that order.
class UpdateBuilder {
 public:
  // `gradient` and `rate` are the names of variables. `regularizer` is the optimizer's.
  UpdateBuilder(const Variable& parameter, std::string gradient, std::string rate,
                const Regularizer& regularizer)
      : block_(parameter.block()),
        parameter_(parameter.desc()),
        overrides_(overrides_of(parameter_, regularizer)),
        pair_{parameter.name(), gradient},
        gradient_(std::move(gradient)),
        rate_(std::move(rate)) {}

  // Gives a matrix a gradient for every row, if more than the step's own rows are to change.
  void densify(bool moves_idle_rows) {
    if (is_table() || !has_row_gradients(parameter_) || !(moves_idle_rows || trains_all_rows()))
      return;
    gradient_ =
        append_input_op("densify_rows", {{"X", {gradient_}}, {"Param", {parameter_.name}}}, {});
  }

  void clip(const GradientClip& bounds) {
    if (!bounds.max_value) return;
    gradient_ = append_input_op(
        "clip_by_value", {{"X", {gradient_}}},
        {{"min", bounds.min_value.value_or(-*bounds.max_value)}, {"max", *bounds.max_value}});
  }

  void regularize() {
    const Regularizer& regularizer = overrides_.regularizer;
    if (!is_regularized()) return;
    check_regularizer(regularizer);
    gradient_ = append_input_op("regularize", {{"X", {gradient_}}, {"Param", {parameter_.name}}},
                                {{"l1", regularizer.l1}, {"l2", regularizer.l2}});
  }

  // Appends the update op itself, and has `startup` initialise its states.
  void update(const std::string& type, const Attributes& attrs,
              const std::vector<InitialState>& states, const Program& startup) {
    if (overrides_.learning_rate_factor != 1)
      rate_ =
          append_input_op("scale", {{"X", {rate_}}}, {{"scale", overrides_.learning_rate_factor}});
    const std::string& name = parameter_.name;
    OpDesc op{type,
              {{"Param", {name}}, {"Grad", {gradient_}}, {"LearningRate", {rate_}}},
              {{"ParamOut", {name}}},
              attrs};
    for (const InitialState& initial : states) {
      if (initial.state.per_element && is_table()) {
        append_table_state(startup, name, initial.state.name, initial.value);
      } else {
        const std::string variable = declare_state_variable(initial, startup);
        op.inputs[initial.state.slot] = {variable};
        op.outputs[initial.state.output_slot()] = {variable};
      }
    }
    append(std::move(op));
  }

 private:
  bool is_table() const { return parameter_.kind == VarKind::kTable; }

  bool is_regularized() const {
    return overrides_.regularizer.l1 != 0 || overrides_.regularizer.l2 != 0;
  }

  bool trains_all_rows() const {
    const auto reads_all = [&](const OpDesc& op) {
      return op.type == "lookup_table_grad" && op.attrs.contains(kReadsAllRows) &&
             name_in(op.outputs, "W@GRAD").starts_with(gradient_name(parameter_.name));
    };
    return is_regularized() ||
           std::ranges::any_of(global_block_of(block_.program()).ops, reads_all);
  }

  // Declares a tensor that holds the state, and returns its name.
  std::string declare_state_variable(const InitialState& initial, const Program& startup) const {
    VarDesc var{.name = fmt::format("{}_{}_0", parameter_.name, initial.state.name),
                .dtype = parameter_.dtype,
                .shape = initial.state.per_element ? parameter_.shape : Shape{1}};
    const bool leads = !initial.state.per_element &&
                       (is_table() || (has_row_gradients(parameter_) && !trains_all_rows()));
    const double lead = leads ? initial.value : 1;
    if (leads) var.attrs[kLeadOverPaddle] = lead;
    return declare_state(block_.program(), startup, var, lead * initial.value, OpRole::kOptimize)
        .name();
  }

  // Appends an op that prepares an input of the update op, and returns the name of its result.
  std::string append_input_op(const std::string& type, Slots inputs, Attributes attrs) {
    std::string name = fmt::format("{}@{}", parameter_.name, type);
    append({type, std::move(inputs), {{"Out", {name}}}, std::move(attrs)});
    return name;
  }

  void append(OpDesc op) {
    op.role = OpRole::kOptimize;
    op.attrs[kUpdatedPair] = Names{pair_.parameter, pair_.gradient};
    block_.append_op(std::move(op));
  }

  Block block_;
  VarDesc parameter_;
  ParameterOverrides overrides_;
  UpdatedPair pair_;
  std::string gradient_;  // The gradient as the ops appended so far leave it.
  std::string rate_;
};

}  // namespace

void append_table_state(const Program& startup, const std::string& table, const std::string& state,
                        double initial_value, std::optional<int64_t> width) {
  Attributes attrs = {{"state", state}, {"value", initial_value}};
  if (width) attrs["width"] = *width;
  startup.global_block().append_op(
      {"add_table_state", {{"W", {table}}}, {{"Out", {table}}}, attrs, OpRole::kOptimize});
}

std::optional<UpdatedPair> updated_pair_of(const OpDesc& op) {
  const Names names = attr<Names>(op, kUpdatedPair, {});
  if (names.empty()) return std::nullopt;
  return UpdatedPair{names.front(), names.back()};
}

std::map<std::string, std::string> trained_parameters(const BlockDesc& block) {
  std::map<std::string, std::string> gradients;
  for (const OpDesc& op : block.ops) {
    if (const std::optional<UpdatedPair> pair = updated_pair_of(op))
      gradients[pair->parameter] = pair->gradient;
  }
  return gradients;
}

Optimizer::Optimizer(Spec spec) : spec_(std::make_shared<const Spec>(std::move(spec))) {
  check_regularizer(spec_->regularization);
  const GradientClip& clip = spec_->grad_clip;
  expect_option("global_norm", clip.global_norm.value_or(1), kLeastEpsilon);
  expect_option("norm", clip.norm.value_or(1), kLeastEpsilon);
  if (clip.max_value) expect_option("max_value", *clip.max_value, clip.min_value.value_or(0));
  if (clip.min_value && !clip.max_value)
    fail_argument("clipping to a min_value needs a max_value too");
}

Optimizer Optimizer::with_tables(const Optimizer& for_tables, Names names) const {
  Spec both = *spec_;
  both.for_tables.push_back({for_tables, std::move(names)});
  return Optimizer(both);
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
  const Program startup = startup_program ? *startup_program : default_startup_program();
  const Block block = gradients.front().parameter.block();
  std::vector<Optimizer> optimizers = {*this};
  for (const auto& [optimizer, tables] : spec_->for_tables) {
    optimizers.push_back(optimizer);
    for (const std::string& name : tables) {
      if (!block.has_var(name) || block.var(name).desc().kind != VarKind::kTable)
        fail_argument("with_tables names {}, but the program has no such table", quote(name));
    }
  }
  optimizers.push_back(CtrAccessor());

  std::vector<std::vector<ParameterGradient>> shares(optimizers.size());
  for (const ParameterGradient& pair : gradients) {
    const VarDesc parameter = pair.parameter.desc();
    const bool is_table = parameter.kind == VarKind::kTable;
    size_t chosen = 0;
    for (size_t i = 0; is_table && i < spec_->for_tables.size(); ++i) {
      const Names& tables = spec_->for_tables[i].tables;
      if (tables.empty() || std::ranges::count(tables, parameter.name) != 0) chosen = i + 1;
    }
    const bool is_accessor = optimizers[chosen].spec_->op_type == kCtrAccessor;
    if (is_accessor && !is_table)
      fail_argument("a CtrAccessor cannot train {}; give it to another optimizer's with_tables",
                    quote(parameter.name));
    const bool needs_accessor = !is_accessor && parameter.attrs.contains(kCountsShows);
    (needs_accessor ? shares.back() : shares[chosen]).push_back(pair);
  }
  for (size_t i = 0; i < optimizers.size(); ++i) {
    if (!shares[i].empty()) optimizers[i].append_updates(shares[i], startup);
  }
}

void Optimizer::append_updates(const std::vector<ParameterGradient>& gradients,
                               const Program& startup) const {
  const Program main = gradients.front().parameter.program();
  for (const ParameterGradient& pair : gradients) check_pair(pair, main, startup);

  Names names;
  for (const ParameterGradient& pair : gradients) names.push_back(pair.gradient.name());
  const GradientClip& clip = spec_->grad_clip;
  if (clip.global_norm) names = append_clip_by_norm(main, names, *clip.global_norm, "@global_norm");
  for (std::string& name : names) {
    if (clip.norm) name = append_clip_by_norm(main, {name}, *clip.norm, "@norm").front();
  }
  const std::string rate =
      append_learning_rate(main, startup, spec_->learning_rate, gradients.front().gradient.dtype());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (spec_->prepare_table)
      spec_->prepare_table({.attrs = spec_->attrs}, gradients[i].parameter.desc(), startup);
    UpdateBuilder builder(gradients[i].parameter, names[i], rate, spec_->regularization);
    builder.densify(spec_->moves_idle_rows);
    builder.clip(clip);
    builder.regularize();
    builder.update(spec_->op_type, spec_->attrs, spec_->states, startup);
  }
}

}  // namespace flotilla
