#include "flotilla/fleet/core/fleet_state.h"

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

}  // namespace flotilla
