// Applies an optimizer's scalar formula to a dense tensor or to rows of a table. This is where a
// step changes the weights, both in a single process and on a server.
//
// To add an optimizer, write ops/optimizers/<name>_op.cc after the pattern of momentum_op.cc,
// declare its options and its class in ops/optimizer.h, and add a case to
// tests/ops/cases/update_cases.cc.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/ops/support/define_op.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// Registers an update op. The op reads Grad and LearningRate, and changes Param and these states in
// place.
void register_update_op(OpRegistry& registry, const std::string& type,
                        const std::vector<OptimizerState>& states, KernelFactory kernel,
                        bool on_host = false);

// The variables of one update op, and the work that does not depend on the formula or the type. A
// kernel owns one through its ParameterUpdate. It is not thread-safe.
class UpdateVariables {
 protected:
  // Some of a table's rows, and for each, the number of its row in the gradient. An id that the
  // table does not admit has a spare row, whose contents are never used.
  struct FoundRows {
    std::span<std::byte* const> rows;
    const int64_t* positions;
  };

  // `states` are the per-element states, in the order in which the formula takes them.
  UpdateVariables(const KernelContext& context, std::span<const OptimizerState> states);

  // Checks a table's gradient. Sets offsets[s] to the distance in elements from the start of a row
  // to state s.
  void begin_table_update(DataType dtype, std::span<int64_t> offsets);

  // Hands all of the gradient's rows to `update`, a few at a time and from any of the team's
  // threads, and then ends the table's step.
  void update_table_rows(const std::function<void(const FoundRows&)>& update);

  bool is_table_;
  Value& parameter_;
  bool has_rows_;  // Whether the gradient is some rows, of a table or of a matrix.
  const Value& gradient_;
  const Tensor& rate_;
  std::vector<Tensor*> dense_states_;  // Empty for a table, which keeps the states in its rows.
  ThreadTeam& team_;

 private:
  void update_shards(int first_shard, int end_shard,
                     const std::function<void(const FoundRows&)>& update) const;

  std::vector<OptimizerState> states_;
  std::vector<int> shards_;  // Of each of the gradient's ids.
};

// The loop body that applies a formula to element i of a dense parameter.
template <typename T, typename Rule, size_t... S>
struct DenseUpdate {
  FLOTILLA_DEVICE void operator()(int64_t i) const {
    rule(arrays[0][i], gradient[i], arrays[S + 1][i]...);
  }

  Rule rule;
  const T* gradient;
  T* arrays[sizeof...(S) + 1];  // The weights come first, and then each state.
};

// Applies the formula of an optimizer that has N per-element states.
template <typename Device, typename T, size_t N>
class ParameterUpdate : UpdateVariables {
 public:
  ParameterUpdate(const KernelContext& context, const std::array<OptimizerState, N>& states)
      : UpdateVariables(context, states) {}

  T learning_rate() const { return static_cast<T>(rate_.item()); }

  // Calls rule(weight, gradient, state...) for each element that has a gradient. The rule changes
  // the weight and the states through references. It may use only correctly rounded arithmetic, so
  // that how a parameter is sliced changes no bit.
  template <typename Rule>
  void apply(Rule rule) {
    constexpr auto kStates = std::make_index_sequence<N>();
    if (!has_rows_) {
      apply_to_tensor(rule, kStates);
    } else if constexpr (Device::kIsHost) {
      is_table_ ? apply_to_rows(rule, kStates) : apply_to_matrix_rows(rule, kStates);
    }
  }

 private:
  template <typename Rule, size_t... S>
  void apply_to_tensor(Rule rule, std::index_sequence<S...> /*states*/) {
    Tensor& weights = parameter_.tensor;
    expect_tensor(gradient_.tensor, kDataTypeOf<T>, weights.shape(), "the gradient");
    const T* g = data<T>(gradient_.tensor);
    const std::array arrays = {mutable_data<T>(weights), mutable_data<T>(*dense_states_[S])...};
    const auto update = [&](int64_t first, int64_t end) {
      Device::for_each(end - first,
                       DenseUpdate<T, Rule, S...>{
                           rule, g + first, {arrays[0] + first, arrays[S + 1] + first...}});
    };
    ThreadTeam& team = Device::kIsHost ? team_ : ThreadTeam::alone();
    team.run_ranges(weights.size(), ThreadTeam::kLeastElementsOfAThread, update);
  }

  template <typename Rule, size_t... S>
  void apply_to_matrix_rows(Rule rule, std::index_sequence<S...> /*states*/) {
    const std::span<const int64_t> ids = gradient_.rows.ids.template values<int64_t>();
    const int64_t width = parameter_.tensor.shape().at(1);
    expect_tensor(gradient_.rows.values, kDataTypeOf<T>, {std::ssize(ids), width}, "the gradient");
    const T* g = data<T>(gradient_.rows.values);
    const std::array arrays = {mutable_data<T>(parameter_.tensor),
                               mutable_data<T>(*dense_states_[S])...};
    for (const int64_t id : ids) {
      expect_row(id, row_count(parameter_.tensor));
      for (int64_t i = id * width; i < (id + 1) * width; ++i)
        rule(arrays[0][i], *g++, arrays[S + 1][i]...);
    }
  }

  // Tables live in host memory, so their updates always run on the CPU.
  template <typename Rule, size_t... S>
  void apply_to_rows(Rule rule, std::index_sequence<S...> /*states*/) {
    const int64_t width = parameter_.table->width();
    std::array<int64_t, N> offsets = {};
    begin_table_update(kDataTypeOf<T>, offsets);
    const T* g = data<T>(gradient_.rows.values);
    update_table_rows([&](const FoundRows& found) {
      std::byte* const* rows = found.rows.data();
      const int64_t* positions = found.positions;
      CpuDevice::for_each(std::ssize(found.rows), width, [=](int64_t r, int64_t c) {
        T* row = reinterpret_cast<T*>(rows[r]);
        rule(row[c], g[positions[r] * width + c], row[offsets[S] + c]...);
      });
    });
  }
};

}  // namespace flotilla
