#include "flotilla/fleet/fleet.h"
#include "flotilla/fleet/fleet_state.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/runtime/defaults.h"

namespace flotilla {

DistributedOptimizer::DistributedOptimizer(std::shared_ptr<FleetState> fleet, Optimizer optimizer,
                                           const DistributedStrategy& strategy)
    : fleet_(std::move(fleet)), optimizer_(std::move(optimizer)), strategy_(strategy) {
  expect_option("timeout_seconds", strategy.timeout_seconds, 1);
}

std::vector<ParameterGradient> DistributedOptimizer::minimize(
    const Variable& loss, std::optional<Program> startup) const {
  FleetState& fleet = *fleet_;
  fleet.expect_stage(FleetState::Stage::kInit, "minimize");
  const ProgramPair local{loss.program(),
                          startup ? *std::move(startup) : default_startup_program()};
  std::vector<ParameterGradient> gradients = optimizer_.minimize(loss, local.startup);

  const RoleOptions& role = fleet.role;
  if (fleet.is_alone()) {
    // Copies, so that later edits reach a lone process no more than they reach a cluster.
    fleet.programs = {local.main.clone(), local.startup.clone()};
  } else {
    fleet.job = {role.job_id, role.worker_num, role.server_endpoints, fingerprint_of(local),
                 strategy_.timeout_seconds};
    fleet.placement = placement_for(local, fleet.job.server_count());
    fleet.programs = role.role == Role::kServer
                         ? server_programs(local, fleet.placement, fleet.job, role.current_id)
                         : trainer_programs(local, loss.name(), fleet.placement);
  }
  fleet.scope = global_scope();
  fleet.stage = FleetState::Stage::kMinimize;
  return gradients;
}

}  // namespace flotilla
