#include "flotilla/fleet/core/bootstrap.h"

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/pserver/client/bootstrap_client.h"

namespace flotilla {

std::string bootstrap_from_trainer_0(Fleet& fleet, const DistributedStrategy& strategy,
                                     const std::function<std::string()>& write) {
  FleetState& state = FleetState::of(fleet);
  state.expect_stage(FleetState::Stage::kInit, "a bootstrap");
  check_strategy(strategy);
  const Job job{.id = state.role.job_id,
                .server_endpoints = state.role.server_endpoints,
                .timeout_seconds = strategy.timeout_seconds};
  if (fleet.is_worker() || fleet.server_index() != 0) {
    const std::string name =
        fmt::format("{} {}", fleet.is_worker() ? "trainer" : "server", state.role.current_id);
    return fetch_bootstrap_value(job, name, fleet.is_first_worker() ? write : nullptr,
                                 *state.cancellation);
  }
  state.server_port = std::make_shared<ServerPort>(job, 0, *state.cancellation);
  return state.server_port->bootstrap.await_value(job, *state.cancellation);
}

}  // namespace flotilla
