// The transpiler turns the single-machine programs that a user built into programs for trainers and
// for servers. No function here changes its arguments.
#pragma once

#include <vector>

#include "flotilla/fleet/role_maker.h"
#include "flotilla/fleet/strategy.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// A main program, and the startup program that initialises its variables.
struct ProgramPair {
  Program main;
  Program startup;
};

// What is decided about a job before it starts. Every process computes the same plan by itself.
struct JobPlan {
  // Copies of the single-machine programs that the user built. They follow the originals' seeds.
  std::vector<ProgramPair> single_machine;
  // For each single-machine pair, the pair whose update ops the servers run. In geo mode it adds
  // trainers' changes to the parameters, and in other modes it is the single-machine pair itself. A
  // job without servers has none.
  std::vector<ProgramPair> updating;
  DistributedStrategy strategy;
  Job job;  // Its fingerprint is not set, since a seed may yet change; see `current_job`.
  // Which servers hold each parameter and its optimizer state. It is empty without servers.
  Placement placement;
  // Whether a lone process runs several slices, and has the job's one server within itself.
  bool has_local_server = false;
};

// Throws kInvalidArgument if a setting is out of range.
void check_strategy(const DistributedStrategy& strategy);

// Programs share the parameters that have the same name. This throws if two such parameters differ
// in type, shape or limits, or if layers happened to make up the same name for both.
void check_shared_parameters(const std::vector<Program>& mains);

// Returns as much of the job as does not depend on its programs.
Job job_for(const RoleOptions& cluster, const DistributedStrategy& strategy);

// Plans a job. An optimizer must have added its ops to each pair in `single_machine`. The plan
// takes from `cluster` only what is the same for every process, and not the caller's own role.
JobPlan plan_job(const std::vector<ProgramPair>& single_machine, const RoleOptions& cluster,
                 const DistributedStrategy& strategy);

// Returns the plan's job, with the fingerprint of its programs as they are now.
Job current_job(const JobPlan& plan);

// Returns whether trainers run the optimizer, and so hold every parameter and its state.
bool trainers_run_optimizer(const JobPlan& plan);

// Returns the names of a main program's parameters and optimizer state. These are the variables
// that the programs of one job share by name.
NameSet shared_names(const Program& main);

// Returns the names of the variables of program `index` that the job's ParameterService holds. The
// trainer holds the program's other persistable variables itself.
NameSet service_held_names(const JobPlan& plan, size_t index);

// Returns copies of the startup programs, to be run in order. Each copy lacks the ops that would
// initialise a shared variable which an earlier program has initialised.
std::vector<Program> startups_in_turn(const std::vector<ProgramPair>& pairs);

// Returns a trainer's programs, one pair for each single-machine pair. If the job has servers, each
// main program reads its parameters from them and sends its gradients to them.
std::vector<ProgramPair> trainer_programs(const JobPlan& plan, int rank);

// Returns a server's programs. The main program's first block is one `listen_and_serv` op. For each
// of the job's programs, there follow a block that computes the learning rate, and a block of the
// optimizer's ops for each trained piece that this server holds.
ProgramPair server_programs(const JobPlan& plan, int server_index);

}  // namespace flotilla
