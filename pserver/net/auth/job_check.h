// The check that a trainer and a server were started for the same job. A server makes it after the
// token check, so that a caller without the token learns nothing about the job.
#pragma once

#include <optional>
#include <string>

#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// Adds the trainer's rank and its view of the job to the Hello that it sends to one server.
void describe_trainer(const Job& job, int rank, int server_index, proto::Hello& hello);

// Returns the first difference between the trainer's view of the job and this server's, in words
// for the user. Returns nothing if they agree.
std::optional<std::string> reason_to_refuse_trainer(const Job& job, int server_index,
                                                    const proto::Hello& hello);

// Makes only the first of those checks, which needs no program.
std::optional<std::string> reason_to_refuse_job_id(const std::string& own,
                                                   const std::string& callers);

}  // namespace flotilla
