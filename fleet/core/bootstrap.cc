#include "flotilla/fleet/core/bootstrap.h"

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/pserver/client/bootstrap_client.h"

namespace flotilla {

std::string bootstrap_from_trainer_0(Fleet& fleet, const DistributedStrategy& strategy,
                                     const std::function<std::string()>& write) {
  FleetState& state = FleetState::of(fleet);
  state.expect_stage(FleetState::Stage::kInit, "a bootstrap");
  check_strategy(strategy);
  const Job job = job_for(state.role, strategy);
  const Cancellation& cancellation = *state.cancellation;
  const std::optional<int> server =
      fleet.is_server() ? std::optional(fleet.server_index()) : std::nullopt;
  const std::string name =
      fmt::format("{} {}", server ? "server" : "trainer", state.role.current_id);
  BootstrapSources others(job, name, server);
  if (server == 0) {
    state.server_port = std::make_shared<ServerPort>(job, 0, cancellation);
    BootstrapService::AskOthers ask_others;
    if (job.replicas > 1) ask_others = [&] { return others.poll(); };
    return state.server_port->bootstrap.await_value(job, cancellation, ask_others);
  }
  std::string value = fetch_bootstrap_value(job, name, fleet.is_first_worker() ? write : nullptr,
                                            others, cancellation);
  if (server && job.replicas > 1) offer_bootstrap_value(fleet, strategy, value);
  return value;
}

void offer_bootstrap_value(Fleet& fleet, const DistributedStrategy& strategy,
                           const std::string& value) {
  FleetState& state = FleetState::of(fleet);
  const Job job = job_for(state.role, strategy);
  state.server_port = std::make_shared<ServerPort>(job, fleet.server_index(), *state.cancellation);
  state.server_port->bootstrap.keep_value(job, value);
}

}  // namespace flotilla
