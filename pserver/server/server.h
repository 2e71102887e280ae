#pragma once

#include "flotilla/pserver/net/rpc/transport.h"
#include "flotilla/pserver/partition/partition_values.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/server/bootstrap_service.h"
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
  // Adds what these options say to the job.
  void complete(Job& job) const;

  std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  std::shared_ptr<ServerPort> port;  // Without one, the server opens its own.
  bool is_loaded = false;            // Whether the server started from saved values.
  std::vector<std::string> trainer_endpoints;
  PartitionFiles files;
};

// Serves `store` as the server of this index in a job without views, until every trainer has
// stopped. If the job cannot go on, it tells the trainers why and throws.
void serve(Job job, int index, std::unique_ptr<ParameterStore> store, ServerOptions options);

}  // namespace flotilla
