// Applies an optimizer's scalar formula to a dense tensor or to rows of a table.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/ops/support/typed_kernel.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// Registers an op that updates Param from Grad, LearningRate and these states, in place.
void register_update_op(OpRegistry& registry, const std::string& type,
                        const std::vector<OptimizerState>& states, KernelFactory kernel);

template <typename T, typename Rule, size_t... S>
struct DenseUpdate {
  FLOTILLA_DEVICE void operator()(int64_t i) const {
    rule(arrays[0][i], g[i], arrays[S + 1][i]...);
  }

  Rule rule;
  const T* g;
  T* arrays[sizeof...(S) + 1];  // The weights, and then the states.
};

// The variables of one update op that has N per-element states.
template <typename Device, typename T, size_t N>
class Update {
 public:
  Update(const KernelContext& context, const std::array<OptimizerState, N>& states)
      : states_(states),
        is_table_(context.input_desc("Param").kind == VarKind::kTable),
        parameter_(context.value(name_in(context.op.inputs, "Param"),
                                 is_table_ ? VarKind::kTable : VarKind::kTensor)),
        gradient_(context.value(name_in(context.op.inputs, "Grad"),
                                is_table_ ? VarKind::kSparseRows : VarKind::kTensor)),
        rate_(context.input("LearningRate")) {
    for (size_t s = 0; !is_table_ && s != N; ++s) {
      dense_states_[s] = &context.value(name_in(context.op.inputs, states[s].slot)).tensor;
    }
  }

  T learning_rate() const { return static_cast<T>(rate_.item()); }

  // rule(weight&, gradient, each state&...) for each element that has a gradient. A rule may use
  // correctly rounded arithmetic only, so that how a parameter is sliced changes no bit.
  template <typename Rule>
  void apply(Rule rule) {
    if (!is_table_) {
      apply_to_tensor(rule, std::make_index_sequence<N>());
    } else if constexpr (Device::kIsHost) {
      apply_to_rows(rule, std::make_index_sequence<N>());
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

  // Tables live in host memory, so only the host is given their updates.
  template <typename Rule, size_t... S>
  void apply_to_rows(Rule rule, std::index_sequence<S...> /*states*/) {
    constexpr int64_t kRowsAtOnce = 256;  // Few enough to stay cached between finding and updating.
    SparseTable& table = *parameter_.table;
    const int64_t width = table.width();
    const std::span<const int64_t> ids = gradient_.rows.ids.template values<int64_t>();
    expect_tensor(gradient_.rows.values, kDataTypeOf<T>, {std::ssize(ids), width}, "the gradient");
    const std::span<const int64_t> counts = gradient_.rows.counts.template values<int64_t>();
    const std::array<int64_t, N> offset = {table.state_offset(states_[S].name)...};
    spare_row_.assign(width + std::ranges::max({int64_t{0}, offset[S]...}), 0);
    for (int64_t first = 0; first < std::ssize(ids); first += kRowsAtOnce) {
      const int64_t count = std::min(kRowsAtOnce, std::ssize(ids) - first);
      table.visit(ids.subspan(first, count), counts.subspan(first, count), rows_);
      std::ranges::replace(rows_, nullptr, reinterpret_cast<std::byte*>(spare_row_.data()));
      std::byte* const* rows = rows_.data();
      const T* g = data<T>(gradient_.rows.values) + first * width;
      CpuDevice::for_each(count, width, [=](int64_t r, int64_t c) {
        T* row = reinterpret_cast<T*>(rows[r]);
        rule(row[c], g[r * width + c], row[offset[S] + c]...);
      });
    }
    table.end_step();
  }

  std::array<OptimizerState, N> states_;
  bool is_table_;
  Value& parameter_;
  const Value& gradient_;
  const Tensor& rate_;
  std::array<Tensor*, N> dense_states_ = {};
  std::vector<std::byte*> rows_;
  std::vector<T> spare_row_;  // Takes the updates of ids that are not admitted.
};

}  // namespace flotilla
