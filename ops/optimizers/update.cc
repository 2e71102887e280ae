#include "flotilla/ops/optimizers/update.h"

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/share.h"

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
      team_(context.team),
      states_(states.begin(), states.end()) {
  if (is_table_) return;
  for (const OptimizerState& state : states)
    dense_states_.push_back(&context.value(name_in(context.op.inputs, state.slot)).tensor);
}

void UpdateVariables::begin_table_update(DataType dtype, std::span<int64_t> offsets) {
  const SparseTable& table = *parameter_.table;
  const int64_t id_count = std::ssize(gradient_.rows.ids.values<int64_t>());
  expect_tensor(gradient_.rows.values, dtype, {id_count, table.width()}, "the gradient");
  expect_tensor(gradient_.rows.counts, kInt64, {id_count}, "the gradient's counts");
  for (size_t s = 0; s < states_.size(); ++s) offsets[s] = table.state_offset(states_[s].name);
}

// Each task has shards of its own, and takes their ids in the gradient's order. A shard's rows are
// then made in the same order on any number of threads.
void UpdateVariables::update_table_rows(const std::function<void(const FoundRows&)>& update) {
  const std::span<const int64_t> ids = gradient_.rows.ids.values<int64_t>();
  const int tasks = team_.tasks_for(std::ssize(ids), SparseTable::kLeastIdsOfAThread);
  shards_.assign(ids.size(), 0);
  if (tasks > 1) shards_of_ids(ids, shards_.data());
  team_.run(tasks, [&](int task) {
    const Share share{task, tasks};
    update_shards(static_cast<int>(share.begin(kShardCount)),
                  static_cast<int>(share.end(kShardCount)), update);
  });
  parameter_.table->end_step();
}

void UpdateVariables::update_shards(int first_shard, int end_shard,
                                    const std::function<void(const FoundRows&)>& update) const {
  // Few enough rows to stay in the cache between being found and being updated.
  constexpr size_t kRowsAtOnce = 256;
  const int64_t* all_ids = data<int64_t>(gradient_.rows.ids);
  const int64_t* all_counts = data<int64_t>(gradient_.rows.counts);
  std::array<int64_t, kRowsAtOnce> positions;
  std::array<int64_t, kRowsAtOnce> ids;
  std::array<int64_t, kRowsAtOnce> counts;
  std::vector<std::byte*> rows;
  std::vector<std::byte> spare_row(parameter_.table->row_bytes());
  for (int64_t at = 0; at < std::ssize(shards_);) {
    size_t taken = 0;
    for (; at < std::ssize(shards_) && taken < kRowsAtOnce; ++at) {
      positions[taken] = at;
      ids[taken] = all_ids[at];
      counts[taken] = all_counts[at];
      taken += static_cast<unsigned>(shards_[at] - first_shard) <
                       static_cast<unsigned>(end_shard - first_shard)
                   ? 1
                   : 0;
    }
    parameter_.table->find_for_update({ids.data(), taken}, {counts.data(), taken}, rows);
    std::ranges::replace(rows, nullptr, spare_row.data());
    update({rows, positions.data()});
  }
}

}  // namespace flotilla
