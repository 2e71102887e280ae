// Makes the values that a server holds, outside any `listen_and_serv` op.
#pragma once

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/pserver/server/server.h"

namespace flotilla {

// Returns what a partition whose values are in `scope` saves and loads with.
PartitionFiles partition_files(const JobPlan& plan, int partition, const Scope& scope,
                               const std::optional<CheckpointOptions>& checkpoints);

// Makes a partition's values. Without a scope that has them, they get their initial values.
std::unique_ptr<PartitionValues> host_partition(const JobPlan& plan, int partition,
                                                const std::optional<Scope>& started,
                                                const std::optional<CheckpointOptions>& checkpoints,
                                                int threads);

// Is the server of this index in a job with views. The options' files are of its own partition.
void host_as_member(const JobPlan& plan, int index, const ServerOptions& options);

}  // namespace flotilla
