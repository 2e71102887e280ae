#pragma once

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/store/parameter_store.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// What a server is told beyond its program. `listen_and_serv` finds it in its scope.
struct ServerOptions {
  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  bool is_loaded = false;  // Whether the server started from saved values.
  std::vector<std::string> trainer_endpoints;
  std::optional<CheckpointOptions> checkpoints;
  Partition partition;  // The values that its checkpoints save and restore.
};

// Serves `store` as the job's server of this index, until every trainer has stopped. If the job
// cannot go on, it tells the trainers why and throws.
void serve(Job job, int index, ParameterStore& store, const ServerOptions& options);

}  // namespace flotilla
