#pragma once

#include "flotilla/fleet/role_maker.h"
#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/trainer/remote/communicator.h"

namespace flotilla {

// What a Fleet and its DistributedOptimizer share.
struct FleetState {
  // Each is named for the call that begins it.
  enum class Stage { kNew, kInit, kMinimize, kInitRole, kEnd };

  // These throw a message about `call` that says what is valid.
  void expect_reached(Stage wanted, std::string_view call) const;
  void expect_stage(Stage wanted, std::string_view call) const;
  void expect(Role wanted_role, Stage wanted, std::string_view call) const;

  bool is_alone() const { return role.server_endpoints.empty(); }

  Stage stage = Stage::kNew;
  RoleOptions role;
  Job job;
  Placement placement;
  ProgramPair programs;
  Scope scope;
  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  std::shared_ptr<Communicator> communicator;  // From init_worker on, unless alone.
};

}  // namespace flotilla
