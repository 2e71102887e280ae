#pragma once

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/pserver/net/rpc/transport.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/server/bootstrap_service.h"
#include "flotilla/pserver/store/parameter_store.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// A server's open port. From the moment it is made, callers hear heartbeats from it, and so wait
// for a server that is still loading its values.
struct ServerPort {
  ServerPort(const Job& job, int index, const Cancellation& cancellation);

  const Credentials credentials = Credentials::from_environment();
  const std::string address;
  Transport transport;
  BootstrapService bootstrap{credentials, transport};
};

// What a server is told beyond its program. `listen_and_serv` finds it in its scope.
struct ServerOptions {
  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  std::shared_ptr<ServerPort> port;  // Without one, the server opens its own.
  bool is_loaded = false;            // Whether the server started from saved values.
  std::vector<std::string> trainer_endpoints;
  std::optional<CheckpointOptions> checkpoints;
  Partition partition;  // The values that its checkpoints save and restore.
  std::function<void(const std::filesystem::path&)> load;  // Replaces them with saved ones.
};

// Serves `store` as the job's server of this index, until every trainer has stopped. If the job
// cannot go on, it tells the trainers why and throws.
void serve(Job job, int index, ParameterStore& store, ServerOptions options);

}  // namespace flotilla
