#include <algorithm>
#include <deque>

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/runtime/shape.h"
#include "flotilla/trainer/remote/remote_ops.h"

namespace flotilla {
namespace {

// The variable nearest the loss that has a row for each example: what the loss is a mean over.
Names batch_variable(const BlockDesc& block, const std::string& loss) {
  NameSet seen;
  for (std::deque<std::string> queue = {loss}; !queue.empty(); queue.pop_front()) {
    const VarDesc& var = var_in(block, queue.front());
    if (var.persistable || !seen.insert(var.name).second) continue;
    if (var.shape[0] == kUnknownDim) return {var.name};
    if (const OpDesc* writer = writer_of(block, var.name)) {
      std::ranges::copy(all_inputs(*writer), std::back_inserter(queue));
    }
  }
  return {};
}

// Drops these ops, and the stored variables that only they used.
template <typename Predicate>
void drop_ops(BlockDesc& block, Predicate is_dropped) {
  std::erase_if(block.ops, is_dropped);
  NameSet kept;
  for (const auto& [name, var] : block.vars) {
    if (!var.persistable || var.is_parameter) kept.insert(name);
  }
  drop_unused_vars(block, kept);
}

Program trainer_main(const Program& local, const std::string& loss, const Placement& placement) {
  ProgramDesc program = ProgramAccess::read(local);
  BlockDesc& block = program.blocks.front();
  std::map<std::string, std::string> trained;
  for (const OpDesc& op : block.ops) {
    const Names pair = attr<Names>(op, kUpdatedPair, {});
    if (!pair.empty()) trained[pair.front()] = pair.back();
  }
  Names parameters;
  Names gradients;
  for (const auto& [parameter, gradient] : trained) {
    parameters.push_back(parameter);
    gradients.push_back(gradient);
  }
  drop_ops(block, [](const OpDesc& op) { return op.role == OpRole::kOptimize; });
  append_op(block, send_op(parameters, gradients, batch_variable(block, loss)));
  read_from_servers(block, placement);
  return ProgramAccess::make(std::move(program));
}

Program trainer_startup(const Program& local, const Placement& placement) {
  ProgramDesc program = ProgramAccess::read(local);
  const auto is_remote_table = [&](const std::string& name) {
    const auto placed = placement.find(name);
    return placed != placement.end() && placed->second.var.kind == VarKind::kTable;
  };
  drop_ops(program.blocks.front(), [&](const OpDesc& op) {
    return op.role == OpRole::kOptimize || std::ranges::any_of(all_outputs(op), is_remote_table);
  });
  return ProgramAccess::make(std::move(program));
}

}  // namespace

ProgramPair trainer_programs(const ProgramPair& local, const std::string& loss,
                             const Placement& placement) {
  return {trainer_main(local.main, loss, placement), trainer_startup(local.startup, placement)};
}

}  // namespace flotilla
