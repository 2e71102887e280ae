#include "flotilla/ops/optimizers/update.h"

namespace flotilla {

void register_update_op(OpRegistry& registry, const std::string& type,
                        const std::vector<OptimizerState>& states, KernelFactory kernel,
                        bool on_host) {
  const auto infer = [states](ShapeContext& context) {
    const VarDesc& parameter = context.input("Param");
    const bool is_table = parameter.kind == VarKind::kTable;
    const auto expect_like = [&](std::string_view slot, VarKind kind, const Shape& shape) {
      const VarDesc& var = context.input(slot);
      expect_var(var.kind == kind && var.dtype == parameter.dtype && var.shape == shape, var,
                 describe({.kind = kind, .dtype = parameter.dtype, .shape = shape}));
    };
    if (is_table ||
        (has_row_gradients(parameter) && context.input("Grad").kind == VarKind::kSparseRows)) {
      expect_like("Grad", VarKind::kSparseRows, {kUnknownDim, parameter.shape.back()});
    } else {
      expect_like("Grad", VarKind::kTensor, parameter.shape);
    }
    const VarDesc& rate = context.float_input("LearningRate");
    expect_var(rate.shape == Shape{1}, rate, "one number");
    context.set_output_in_place("ParamOut", "Param");
    for (const OptimizerState& state : states) {
      if (is_table && state.per_element) continue;
      expect_like(state.slot, VarKind::kTensor, state.per_element ? parameter.shape : Shape{1});
      context.set_output_in_place(state.output_slot(), state.slot);
    }
  };
  // Single numbers stay on the host, which passes them to a device's loop by value.
  Names host_slots = {"LearningRate"};
  for (const OptimizerState& state : states) {
    if (!state.per_element) host_slots.insert(host_slots.end(), {state.slot, state.output_slot()});
  }
  registry.add({.type = type,
                .infer = infer,
                .kernel = std::move(kernel),
                .in_place = true,
                .on_host = on_host,
                .host_slots = host_slots});
}

UpdateVariables::UpdateVariables(const KernelContext& context,
                                 std::span<const OptimizerState> states)
    : is_table_(context.input_desc("Param").kind == VarKind::kTable),
      parameter_(context.value(name_in(context.op.inputs, "Param"),
                               is_table_ ? VarKind::kTable : VarKind::kTensor)),
      has_rows_(context.input_desc("Grad").kind == VarKind::kSparseRows),
      gradient_(context.value(name_in(context.op.inputs, "Grad"),
                              has_rows_ ? VarKind::kSparseRows : VarKind::kTensor)),
      rate_(context.input("LearningRate")),
      states_(states.begin(), states.end()) {
  if (is_table_) return;
  for (const OptimizerState& state : states)
    dense_states_.push_back(&context.value(name_in(context.op.inputs, state.slot)).tensor);
}

int64_t UpdateVariables::begin_table_update(DataType dtype, std::span<int64_t> offsets) {
  const SparseTable& table = *parameter_.table;
  const int64_t id_count = std::ssize(gradient_.rows.ids.values<int64_t>());
  expect_tensor(gradient_.rows.values, dtype, {id_count, table.width()}, "the gradient");
  int64_t last_offset = 0;
  for (size_t s = 0; s < states_.size(); ++s) {
    offsets[s] = table.state_offset(states_[s].name);
    last_offset = std::max(last_offset, offsets[s]);
  }
  spare_row_.assign((last_offset + table.width()) * element_size(dtype), std::byte{0});
  return id_count;
}

std::byte* const* UpdateVariables::find_rows(int64_t first, int64_t count) {
  const std::span<const int64_t> ids = gradient_.rows.ids.values<int64_t>();
  const std::span<const int64_t> counts = gradient_.rows.counts.values<int64_t>();
  SparseTable& table = *parameter_.table;
  table.find_for_update(ids.subspan(first, count), counts.subspan(first, count), rows_);
  std::ranges::replace(rows_, nullptr, spare_row_.data());
  return rows_.data();
}

}  // namespace flotilla
