#pragma once

#include "flotilla/pserver/client/server_links.h"
#include "flotilla/trainer/parameters/in_process_service.h"

namespace flotilla {

struct GrpcServiceOptions {
  Job job;
  int rank;
  ConnectToServers connect;
  Placement placement;  // Which servers hold each variable.
  std::shared_ptr<const Cancellation> cancellation;
  std::shared_ptr<const StepCount> steps;
  int64_t merge_steps;  // See DistributedStrategy for these two.
  int64_t geo_steps;
  bool uses_bfloat16;  // For a step's dense values and gradients.
  // In geo mode, the trainer's own copies of the parameters, and all of its tables.
  Partition local_copies = {};
  TableScopes local_tables = {};
};

// Makes the service of a trainer whose job has servers. It returns when every server has accepted
// the trainer.
std::unique_ptr<ParameterService> connect_grpc_service(GrpcServiceOptions options);

}  // namespace flotilla
