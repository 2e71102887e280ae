// The trainer's half of the transpiler. It takes out of the user's programs what moves to the
// servers, and adds the ops that exchange parameters and gradients with them.
#include <algorithm>

#include "flotilla/fleet/transpiler/sent_gradients.h"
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

// The step's check then looks at the gradients that are sent.
void drop_norm_clips(BlockDesc& block, const SentGradients& sent) {
  drop_ops(block, {}, [](const OpDesc& op) {
    return op.type == "clip_by_norm" && op.role == OpRole::kOptimize;
  });
  Names& checked = std::ranges::find(block.ops, "check_step", &OpDesc::type)->inputs["X"];
  checked.clear();
  for (const auto& [parameter, gradient] : sent.gradients) checked.push_back(gradient);
}

Program trainer_main(const JobPlan& plan, int index, uint64_t rank) {
  const Program& source = plan.single_machine[index].main;
  const uint64_t seed_offset = rank << 32;  // Each trainer has dropout masks of its own.
  const Program main = source.clone();
  ProgramAccess::follow_seed(main, source, seed_offset);
  ProgramDesc& program = ProgramAccess::edit(main);
  program.random_seed += seed_offset;
  BlockDesc& block = program.blocks.front();
  insert_step_check(block);
  if (plan.job.server_count() == 0) return main;
  program.source_block = std::make_shared<const BlockDesc>(global_block_of(source));
  const SentGradients sent = gradients_to_send(plan, global_block_of(source));
  if (!trainers_run_optimizer(plan)) drop_ops(block, plan.placement, moves_to_servers);
  if (!sent.clips.empty()) drop_norm_clips(block, sent);
  append_op(block, send_op(index, sent));
  read_from_service(block, plan.placement, index);
  return main;
}

// Returns a copy of a startup program that does not initialise optimizer state, which exists only
// on the servers. Its tables serve only to hold the rows that are set before the trainer joins.
Program startup_without_server_state(const Program& local_startup, const Placement& placement) {
  const auto is_only_on_servers = [&](const std::string& name) {
    const auto placed = placement.find(name);
    return placed != placement.end() && !placed->second.var.is_parameter;
  };
  const auto writes_server_state = [&](const OpDesc& op) {
    return op.type == "add_table_state" || std::ranges::any_of(all_outputs(op), is_only_on_servers);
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
    ProgramAccess::follow_seed(startup, plan.single_machine[i].startup);
    pairs.push_back({trainer_main(plan, i, rank), std::move(startup)});
  }
  return pairs;
}

}  // namespace flotilla
