// Formats the servers' answers to a status request.
#pragma once

#include <optional>

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/proto/watch.pb.h"
#include "flotilla/runtime/error.h"

namespace flotilla::job {

struct ServerReport {
  std::string endpoint;
  std::optional<proto::ServerStatus> status = {};  // A finished report has either this or `error`.
  std::optional<Error> error = {};
};

// Returns a line for each server and for each trainer, or nothing if no server answered.
std::string status_tables(const std::vector<ServerReport>& reports);

Json status_json(const std::vector<ServerReport>& reports);

}  // namespace flotilla::job
