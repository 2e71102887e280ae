#include "flotilla/fleet/core/fleet_state.h"

#include "flotilla/pserver/client/direct_links.h"
#include "flotilla/pserver/client/slice_links.h"

namespace flotilla {
namespace {

const char* call_that_begins(FleetState::Stage stage, Role role) {
  switch (stage) {
    case FleetState::Stage::kInit:
      return "init";
    case FleetState::Stage::kMinimize:
      return "minimize";
    case FleetState::Stage::kInitRole:
      return role == Role::kServer ? "init_server" : "init_worker";
    default:
      return role == Role::kServer ? "run_server" : "stop_worker";
  }
}

[[noreturn]] void fail_order(std::string_view call, const char* relation, FleetState::Stage stage,
                             Role role) {
  const std::string other = call_that_begins(stage, role);
  fail(ErrorCode::kFailedPrecondition,
       "{}{} was called {}; the order is init, distributed_optimizer(...).minimize, and then "
       "init_server and run_server on a server, or init_worker and stop_worker on a trainer",
       call, call.starts_with("all_") ? ", which metrics and shared datasets also use," : "",
       other == call ? "twice" : fmt::format("{} {}", relation, other));
}

}  // namespace

void FleetState::expect_reached(Stage wanted, std::string_view call) const {
  if (stage >= wanted) return;
  fail_order(call, "before", static_cast<Stage>(static_cast<int>(stage) + 1), role.role);
}

void FleetState::expect_stage(Stage wanted, std::string_view call) const {
  expect_reached(wanted, call);
  if (stage != wanted) fail_order(call, "after", stage, role.role);
}

void FleetState::expect(Role wanted_role, Stage wanted, std::string_view call) const {
  expect_reached(Stage::kInit, call);
  if (role.role != wanted_role) {
    const bool on_server = role.role == Role::kServer;
    fail(ErrorCode::kFailedPrecondition, "{} was called on {} {}; call it only if {}", call,
         on_server ? "server" : "trainer", role.current_id,
         on_server ? "is_worker()" : "is_server()");
  }
  expect_stage(wanted, call);
}

void FleetState::make_programs(const std::vector<ProgramPair>& single_machine,
                               const std::vector<Scope>& scopes,
                               const DistributedStrategy& strategy) {
  JobPlan plan = plan_job(single_machine, role, strategy);
  for (const ProgramPair& pair : single_machine) originals.push_back(pair.main);
  if (role.role == Role::kServer) {
    programs.assign(single_machine.size(), server_programs(plan, role.current_id));
    server_partition = {plan.placement, scopes.front(), role.current_id, plan.job.server_count()};
    server_plan = std::move(plan);
  } else {
    worker = std::make_unique<Worker>(std::move(plan), role.current_id, scopes);
    programs = worker->programs();
  }
  // A seed may be set on the Fleet's startup program as well as on the user's own.
  for (size_t i = 0; i < (worker ? single_machine.size() : 1); ++i)
    ProgramAccess::follow_seed(single_machine[i].startup, programs[i].startup);
  stage = Stage::kMinimize;
}

bool FleetState::has_views(Job planned) const {
  planned.set_checkpoints(checkpoints);
  return planned.has_views();
}

ConnectToServers FleetState::links_to_servers() {
  if (slice_links) return slice_links;
  const Job& planned = worker->plan().job;
  if (planned.trainer_count != role.worker_num) {
    fail(ErrorCode::kConfiguration,
         "the job has {} slices for {} trainer processes, so call run_slices, and call init_worker "
         "on the Fleet that it gives to each slice",
         planned.trainer_count, role.worker_num);
  }
  if (!has_views(planned)) return connect_directly;
  return [this](const Job& job, int rank, const std::shared_ptr<const Cancellation>& own) {
    member = std::make_shared<TrainerMember>(job, rank, /*is_pinned=*/true, checkpoints, own);
    return connect_pinned(job, member, *own);
  };
}

}  // namespace flotilla
