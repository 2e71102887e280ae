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

#include "flotilla/ops/embedding/gather_ops.h"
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
  // Few enough rows to stay in the cache between being found and being updated.
  static constexpr int64_t kRowsAtOnce = 256;

  // `states` are the per-element states, in the order in which the formula takes them.
  UpdateVariables(const KernelContext& context, std::span<const OptimizerState> states);

  // Checks a table's gradient, and returns its number of rows. Sets offsets[s] to the distance in
  // elements from the start of a row to state s.
  int64_t begin_table_update(DataType dtype, std::span<int64_t> offsets);

  // Returns the address of the table's row for each of `count` ids of the gradient, from its
  // `first` on. An id that the table does not admit gets a spare row, whose contents are never
  // used. The list is valid until the next call.
  std::byte* const* find_rows(int64_t first, int64_t count);

  bool is_table_;
  Value& parameter_;
  bool has_rows_;  // Whether the gradient is some rows, of a table or of a matrix.
  const Value& gradient_;
  const Tensor& rate_;
  std::vector<Tensor*> dense_states_;  // Empty for a table, which keeps the states in its rows.

 private:
  std::vector<OptimizerState> states_;
  std::vector<std::byte*> rows_;
  std::vector<std::byte> spare_row_;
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
    Device::for_each(weights.size(),
                     DenseUpdate<T, Rule, S...>{
                         rule,
                         data<T>(gradient_.tensor),
                         {mutable_data<T>(weights), mutable_data<T>(*dense_states_[S])...}});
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
    SparseTable& table = *parameter_.table;
    const int64_t width = table.width();
    std::array<int64_t, N> offsets = {};
    const int64_t total = begin_table_update(kDataTypeOf<T>, offsets);
    for (int64_t first = 0; first < total; first += kRowsAtOnce) {
      const int64_t count = std::min(kRowsAtOnce, total - first);
      std::byte* const* rows = find_rows(first, count);
      const T* g = data<T>(gradient_.rows.values) + first * width;
      CpuDevice::for_each(count, width, [=](int64_t r, int64_t c) {
        T* row = reinterpret_cast<T*>(rows[r]);
        rule(row[c], g[r * width + c], row[offsets[S] + c]...);
      });
    }
    table.end_step();
  }
};

}  // namespace flotilla
