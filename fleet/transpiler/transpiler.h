// Splits single-machine programs. These functions leave their arguments as they are.
#pragma once

#include <vector>

#include "flotilla/fleet/role_maker.h"
#include "flotilla/fleet/strategy.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

struct ProgramPair {
  Program main;
  Program startup;
};

// All that every process of a job works out alike.
struct JobPlan {
  std::vector<ProgramPair> local;  // Copies of what the user built.
  std::vector<ProgramPair>
      updating;  // Those whose updates run on the servers. Except in geo, the same.
  DistributedStrategy strategy;
  Job job;
  Placement placement;  // Empty for a lone process.
};

void check_strategy(const DistributedStrategy& strategy);

// Throws if one name stands for parameters that differ.
void check_shared_parameters(const std::vector<Program>& mains);

// Each of `local` has had an optimizer's ops added. Only the cluster's shape is taken from
// `cluster`.
JobPlan plan_job(const std::vector<ProgramPair>& local, const RoleOptions& cluster,
                 const DistributedStrategy& strategy);

// Whether trainers run the optimizer, and so hold every parameter and its state.
bool trains_locally(const JobPlan& plan);

// The parameters and optimizer state of a main program: what programs share by name.
NameSet shared_names(const Program& main);

// Each startup program less the ops that start a shared variable which an earlier one starts.
std::vector<Program> startups_in_turn(const std::vector<ProgramPair>& pairs);

// One pair for each local one. Parameters come from the servers, and gradients go to them.
std::vector<ProgramPair> trainer_programs(const JobPlan& plan, int rank);

// `listen_and_serv`. For each program it has a block for the learning rate, and one of the
// optimizer's ops for each trained piece on this server.
ProgramPair server_programs(const JobPlan& plan, int server_index);

}  // namespace flotilla
