#pragma once

#include "flotilla/pserver/cancellation.h"
#include "flotilla/pserver/checkpoint/store.h"
#include "flotilla/pserver/job.h"
#include "flotilla/pserver/parameter_store.h"

namespace flotilla {

// What a server is told beyond its program. `listen_and_serv` finds it in its scope.
struct ServerSetting : Resource {
  static constexpr const char* kScopeName = "@SETTING@";

  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  bool is_loaded = false;
  std::vector<std::string> trainer_endpoints;
  std::optional<CheckpointOptions> checkpoints;
  Holder holds;
};

// Serves `store` as the job's server of this index, until every trainer has stopped. If the job
// cannot go on, it tells the trainers why and throws.
void serve(Job job, int index, ParameterStore& store, const ServerSetting& setting);

}  // namespace flotilla
