#include "flotilla/ops/optimizers/update.h"

namespace flotilla {

void register_update_op(OpRegistry& registry, const std::string& type,
                        const std::vector<OptimizerState>& states, KernelFactory kernel) {
  const auto infer = [states](ShapeContext& context) {
    const VarDesc& parameter = context.input("Param");
    const bool is_table = parameter.kind == VarKind::kTable;
    const auto expect_like = [&](std::string_view slot, VarKind kind, const Shape& shape) {
      const VarDesc& var = context.input(slot);
      expect_var(var.kind == kind && var.dtype == parameter.dtype && var.shape == shape, var,
                 describe({.kind = kind, .dtype = parameter.dtype, .shape = shape}));
    };
    expect_like("Grad", is_table ? VarKind::kSparseRows : VarKind::kTensor, parameter.shape);
    const VarDesc& rate = context.float_input("LearningRate");
    expect_var(rate.shape == Shape{1}, rate, "one number");
    context.set_output_in_place("ParamOut", "Param");
    for (const OptimizerState& state : states) {
      if (is_table && state.per_element) continue;
      expect_like(state.slot, VarKind::kTensor, state.per_element ? parameter.shape : Shape{1});
      context.set_output_in_place(fmt::format("{}Out", state.slot), state.slot);
    }
  };
  // Single numbers go into a kernel as its arguments.
  Names on_host = {"LearningRate"};
  for (const OptimizerState& state : states) {
    if (!state.per_element)
      on_host.insert(on_host.end(), {state.slot, fmt::format("{}Out", state.slot)});
  }
  registry.add({.type = type,
                .infer = infer,
                .kernel = std::move(kernel),
                .in_place = true,
                .host_slots = on_host});
}

}  // namespace flotilla
