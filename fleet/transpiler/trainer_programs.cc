// The trainer's half of the transpiler. It takes out of the user's programs what moves to the
// servers, and adds the ops that exchange parameters and gradients with them.
#include <algorithm>

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/service_ops.h"

namespace flotilla {
namespace {

// Removes the ops for which `is_dropped` is true. Of the variables that those ops wrote, it removes
// the temporaries, and the optimizer state that the servers hold. Parameters stay declared.
template <typename Predicate>
void drop_ops(BlockDesc& block, const Placement& placement, Predicate is_dropped) {
  NameSet dropped_outputs;
  for (const OpDesc& op : block.ops) {
    if (!is_dropped(op)) continue;
    for (const std::string& name : all_outputs(op)) dropped_outputs.insert(name);
  }
  std::erase_if(block.ops, is_dropped);
  std::erase_if(block.vars, [&](const auto& entry) {
    const VarDesc& var = entry.second;
    if (!dropped_outputs.contains(var.name) || var.is_parameter) return false;
    return !var.persistable || placement.contains(var.name);
  });
}

bool moves_to_servers(const OpDesc& op) {
  return op.attrs.contains(kUpdatedPair) || op.role == OpRole::kLearningRate;
}

Program trainer_main(const JobPlan& plan, int index, uint64_t rank) {
  ProgramDesc program = ProgramAccess::read(plan.single_machine[index].main);
  insert_step_check(program.blocks.front());
  if (plan.job.server_count() == 0) return ProgramAccess::make(std::move(program));
  program.random_seed += rank << 32;  // Each trainer has dropout masks of its own.
  BlockDesc& block = program.blocks.front();
  const std::map<std::string, std::string> gradients = trained_parameters(block);
  if (!trainers_run_optimizer(plan)) drop_ops(block, plan.placement, moves_to_servers);
  const std::optional<std::string> loss = loss_of(block);
  append_op(block, send_op(index, gradients, loss ? batch_variable(block, *loss) : std::nullopt));
  read_from_service(block, plan.placement, index);
  return ProgramAccess::make(std::move(program));
}

// Returns a copy of a startup program that does not initialise tables or optimizer state, which
// exist only on the servers.
Program startup_without_server_state(const Program& local_startup, const Placement& placement) {
  const auto is_only_on_servers = [&](const std::string& name) {
    const auto placed = placement.find(name);
    if (placed == placement.end()) return false;
    const VarDesc& var = placed->second.var;
    return var.kind == VarKind::kTable || !var.is_parameter;
  };
  const auto writes_server_state = [&](const OpDesc& op) {
    return std::ranges::any_of(all_outputs(op), is_only_on_servers);
  };
  Program startup = local_startup.clone();
  drop_ops(ProgramAccess::edit(startup).blocks.front(), placement, writes_server_state);
  return startup;
}

}  // namespace

std::vector<ProgramPair> trainer_programs(const JobPlan& plan, int rank) {
  const std::vector<Program> full_startups = startups_in_turn(plan.single_machine);
  std::vector<ProgramPair> pairs;
  pairs.reserve(plan.single_machine.size());
  for (int i = 0; i < std::ssize(plan.single_machine); ++i) {
    Program startup =
        trainers_run_optimizer(plan)
            ? full_startups[i]
            : startup_without_server_state(plan.single_machine[i].startup, plan.placement);
    pairs.push_back({trainer_main(plan, i, rank), std::move(startup)});
  }
  return pairs;
}

}  // namespace flotilla
