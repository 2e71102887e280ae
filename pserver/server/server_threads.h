// How many threads a server reads and updates on.
#pragma once

#include "flotilla/pserver/protocol/job.h"

namespace flotilla {

inline constexpr const char* kServerThreadsVariable = "FLOTILLA_SERVER_THREADS";

// Returns the environment's number, or else an equal share of the cores among the job's processes
// on this server's host. The trainers' endpoints may be unknown.
int server_thread_count(const Job& job, int index,
                        const std::vector<std::string>& trainer_endpoints, int cores);

}  // namespace flotilla
