// A trainer's first message, and a server's check of it.
#pragma once

#include <optional>
#include <string>

#include "flotilla/pserver/job.h"
#include "flotilla/pserver/message.h"

namespace flotilla {

Message hello_message(const Job& job, int rank, int server_index);

// Why this server cannot accept the message as a trainer's first, if it cannot.
std::optional<std::string> reason_to_refuse(const Message& first, const Job& job, int server_index);

Message failure_message(const std::string& reason, bool refused = false);

}  // namespace flotilla
