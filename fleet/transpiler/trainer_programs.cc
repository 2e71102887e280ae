#include <algorithm>

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/runtime/program/training_pass.h"
#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/remote_ops.h"

namespace flotilla {
namespace {

// Drops these ops, and the optimizer state that only they used.
template <typename Predicate>
void drop_ops(BlockDesc& block, const Placement& placement, Predicate is_dropped) {
  NameSet gone;
  for (const OpDesc& op : block.ops) {
    for (const std::string& name : is_dropped(op) ? all_outputs(op) : Names()) gone.insert(name);
  }
  std::erase_if(block.ops, is_dropped);
  std::erase_if(block.vars, [&](const auto& entry) {
    const VarDesc& var = entry.second;
    return gone.contains(var.name) && !var.is_parameter &&
           (!var.persistable || placement.contains(var.name));
  });
}

Program trainer_main(const JobPlan& plan, int index, uint64_t rank) {
  ProgramDesc program = ProgramAccess::read(plan.local[index].main);
  insert_step_check(program.blocks.front());
  if (plan.job.server_count() == 0) return ProgramAccess::make(std::move(program));
  program.random_seed += rank << 32;  // Each trainer has dropout masks of its own.
  BlockDesc& block = program.blocks.front();
  const std::map<std::string, std::string> gradients = trained_parameters(block);
  if (!trains_locally(plan)) {
    drop_ops(block, plan.placement, [](const OpDesc& op) {
      return op.attrs.contains(kUpdatedPair) || op.role == OpRole::kLearningRate;
    });
  }
  const std::optional<std::string> loss = loss_of(block);
  append_op(block, send_op(index, gradients, loss ? batch_variable(block, *loss) : std::nullopt));
  read_from_servers(block, plan.placement, index);
  return ProgramAccess::make(std::move(program));
}

Program startup_without_what_servers_keep(const Program& local, const Placement& placement) {
  Program startup = local.clone();
  const auto is_kept_away = [&](const std::string& name) {
    const auto placed = placement.find(name);
    return placed != placement.end() &&
           (placed->second.var.kind == VarKind::kTable || !placed->second.var.is_parameter);
  };
  drop_ops(ProgramAccess::edit(startup).blocks.front(), placement,
           [&](const OpDesc& op) { return std::ranges::any_of(all_outputs(op), is_kept_away); });
  return startup;
}

}  // namespace

std::vector<ProgramPair> trainer_programs(const JobPlan& plan, int rank) {
  const std::vector<Program> in_turn = startups_in_turn(plan.local);
  std::vector<ProgramPair> pairs;
  pairs.reserve(plan.local.size());
  for (int i = 0; i < std::ssize(plan.local); ++i) {
    pairs.push_back({trainer_main(plan, i, rank),
                     trains_locally(plan) ? in_turn[i]
                                          : startup_without_what_servers_keep(plan.local[i].startup,
                                                                              plan.placement)});
  }
  return pairs;
}

}  // namespace flotilla
