// Splits a single-machine program. These functions leave their arguments as they are.
#pragma once

#include "flotilla/pserver/job.h"
#include "flotilla/runtime/program.h"
#include "flotilla/trainer/remote/placement.h"

namespace flotilla {

struct ProgramPair {
  Program main;
  Program startup;
};

// Identifies the programs, so that processes that built different ones refuse each other.
uint64_t fingerprint_of(const ProgramPair& local);

// Of all the main program's parameters, whether trained or not.
Placement placement_for(const ProgramPair& local, int server_count);

// The optimizer's ops go. Parameters come from the servers, and gradients go to them.
ProgramPair trainer_programs(const ProgramPair& local, const std::string& loss,
                             const Placement& placement);

// `listen_and_serv`, with a block of the optimizer's ops for each trained piece on this server.
ProgramPair server_programs(const ProgramPair& local, const Placement& placement, const Job& job,
                            int server_index);

}  // namespace flotilla
