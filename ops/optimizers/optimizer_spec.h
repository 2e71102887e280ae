// The private description of an optimizer, and the marks that an optimizer leaves in a program for
// the transpiler and the trainer to read.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/ops/optimizer.h"
#include "flotilla/ops/support/option_checks.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// A value that an optimizer keeps for each parameter between steps, such as its velocity.
struct OptimizerState {
  // Returns the slot through which the update op writes the state.
  std::string output_slot() const { return std::string(slot) + "Out"; }

  // The slot from which the update op reads the state.
  const char* slot;
  // The state's variable is called "<parameter>_<name>_0".
  const char* name;
  // If true, the state has a number for each weight, and a table keeps it in its rows. If false,
  // the state is a single number: a power that each step multiplies, such as Adam's beta^t.
  bool per_element;
};

// A state, and the value that each of its elements has before the first step.
struct InitialState {
  OptimizerState state;
  double value;
};

// Everything that Optimizer::apply_gradients needs to know about one optimizer. The constructor of
// each derived class makes one, and it never changes after that.
struct Optimizer::Spec {
  // `options` is the optimizer's public options, of which this takes the fields that all share.
  template <typename Options>
  Spec(std::string type, const Options& options, Attributes op_attrs = {},
       std::vector<InitialState> initial_states = {})
      : op_type(std::move(type)),
        learning_rate(options.learning_rate),
        regularization(options.regularization),
        grad_clip(options.grad_clip),
        attrs(std::move(op_attrs)),
        states(std::move(initial_states)),
        moves_idle_rows(op_type == "momentum") {}

  std::string op_type;  // The type of the update op.
  LearningRate learning_rate;
  Regularizer regularization;
  GradientClip grad_clip;
  Attributes attrs;  // The attributes of the update op.
  std::vector<InitialState> states;

  // Whether a matrix's rows that have no gradient are updated too, as if theirs were zero.
  bool moves_idle_rows;

  // If it is set, it appends to `startup` what a table needs before the op `update` can train it.
  std::function<void(const OpDesc& update, const VarDesc& table, const Program& startup)>
      prepare_table;

  // An optimizer that takes this one's place for the named tables, or with no names for all tables.
  struct TableOptimizer {
    Optimizer optimizer;
    Names tables;
  };
  std::vector<TableOptimizer> for_tables;  // Of several that have a table, the last trains it.
};

// Has `startup` give each row of a table an optimizer state, by default as wide as the table.
void append_table_state(const Program& startup, const std::string& table, const std::string& state,
                        double initial_value, std::optional<int64_t> width = std::nullopt);

// The library's access to a LearningRate's schedule, which is the attributes of a learning_rate op.
struct LearningRateAccess {
  static LearningRate make(Attributes schedule) { return LearningRate(std::move(schedule)); }
  static const Attributes& schedule(const LearningRate& rate) { return rate.schedule_; }
};

// The update op of a CtrAccessor.
inline constexpr const char* kCtrAccessor = "ctr_accessor";

// The least epsilon that an optimizer accepts. A much smaller one is zero in float32, and a zero
// gradient would then give 0 / 0.
inline constexpr double kLeastEpsilon = 1e-37;

// Paddle advances a table's single-number states, such as Adam's beta^t, before it uses them. To
// match it, ours start one factor ahead. This attribute of the state's variable holds that factor.
inline constexpr const char* kLeadOverPaddle = "lead_over_paddle";

// The names of a parameter and of its gradient, as an update op refers to them.
struct UpdatedPair {
  std::string parameter;
  std::string gradient;
};

// The attribute in which each op that helps to update a parameter stores its UpdatedPair, as a list
// of two names. The transpiler moves these ops to the servers, along with the learning rate's ops.
inline constexpr const char* kUpdatedPair = "op_role_var";

// Returns the parameter that `op` helps to update, or nothing if the op is not part of an update.
std::optional<UpdatedPair> updated_pair_of(const OpDesc& op);

// Maps the name of each parameter that the block updates to the name of its gradient.
std::map<std::string, std::string> trained_parameters(const BlockDesc& block);

}  // namespace flotilla
