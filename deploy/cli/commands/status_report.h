// What `flotilla status` prints.
#pragma once

#include <optional>

#include "flotilla/deploy/cli/results.h"
#include "flotilla/proto/watch.pb.h"
#include "flotilla/runtime/error.h"

namespace flotilla {

struct ServerReport {
  std::string endpoint;
  std::optional<proto::ServerStatus> status = {};  // It has one of these two.
  std::optional<Error> error = {};
};

// A line for each server and for each trainer. It is empty if no server answered.
std::string status_tables(const std::vector<ServerReport>& reports);

Json status_json(const std::vector<ServerReport>& reports);

}  // namespace flotilla
