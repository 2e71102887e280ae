#pragma once

#include "flotilla/fleet/core/worker.h"
#include "flotilla/fleet/fleet.h"
#include "flotilla/pserver/client/trainer_member.h"
#include "flotilla/pserver/server/server.h"

namespace flotilla {

// What a Fleet and its DistributedOptimizer share.
struct FleetState {
  // Each stage is named for the call that begins it.
  enum class Stage { kNew, kInit, kMinimize, kInitRole, kEnd };

  static FleetState& of(Fleet& fleet) { return *fleet.state_; }

  // These throw a message about `call` that says what is valid.
  void expect_reached(Stage wanted, std::string_view call) const;
  void expect_stage(Stage wanted, std::string_view call) const;
  void expect(Role wanted_role, Stage wanted, std::string_view call) const;

  // Makes this process's programs from ones that an optimizer has completed, as minimize does.
  void make_programs(const std::vector<ProgramPair>& single_machine,
                     const std::vector<Scope>& scopes, const DistributedStrategy& strategy);

  // Returns whether the planned job has views, given these checkpoints.
  bool has_views(Job planned) const;

  // Returns how this trainer reaches its servers.
  ConnectToServers links_to_servers();

  Stage stage = Stage::kNew;
  RoleOptions role;
  std::shared_ptr<void> port;         // Keeps the port that the role maker reserved.
  std::vector<Program> originals;     // The losses' own programs.
  std::vector<ProgramPair> programs;  // The programs that this process runs.
  std::optional<CheckpointOptions> checkpoints;
  bool is_loaded = false;  // Whether init_server was given a folder to load.
  JobPlan server_plan;     // These two are set on a server.
  Partition server_partition;
  std::shared_ptr<ServerPort> server_port;  // It is set from its opening until run_server.
  std::unique_ptr<Worker> worker;           // It is set on a trainer.
  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  bool has_stopped = false;  // Whether stop_worker has returned.

  // It is set in a job with views, from init_worker or within run_slices. Slices share their
  // process's.
  std::shared_ptr<TrainerMember> member;
  ConnectToServers slice_links;  // It is set if this is the Fleet of a slice.
  int64_t slice_term = 0;        // It is 0 unless that slice can move between processes.
};

}  // namespace flotilla
