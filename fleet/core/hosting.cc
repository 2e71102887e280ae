#include "flotilla/fleet/core/hosting.h"

#include "flotilla/pserver/server/listen_and_serv_op.h"
#include "flotilla/pserver/server/member_server.h"
#include "flotilla/pserver/server/server_threads.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/trainer/saving/saved_file.h"

namespace flotilla {

PartitionFiles partition_files(const JobPlan& plan, int partition, const Scope& scope,
                               const std::optional<CheckpointOptions>& checkpoints) {
  return {{plan.placement, scope, partition, plan.job.server_count()},
          checkpoints,
          [](const std::filesystem::path& folder, const Partition& values) {
            load_saved_values(folder, values);
          }};
}

std::unique_ptr<PartitionValues> host_partition(const JobPlan& plan, int partition,
                                                const std::optional<Scope>& started,
                                                const std::optional<CheckpointOptions>& checkpoints,
                                                int threads) {
  const ProgramPair programs = server_programs(plan, partition);
  const Scope scope = started.value_or(Scope());
  if (!started) Executor(CPUPlace(), scope).run(programs.startup);
  const StoreSpec spec = store_spec_of(global_block_of(programs.main).ops.front());
  return make_partition_values(
      std::make_unique<ParameterStore>(programs.main, scope.new_scope(), spec, threads),
      partition_files(plan, partition, scope, checkpoints));
}

void host_as_member(const JobPlan& plan, int index, const ServerOptions& options) {
  Job processes = plan.job;
  processes.trainer_count = plan.job.first_trainers;
  const int threads =
      server_thread_count(processes, index, options.trainer_endpoints, available_cores());
  Scope own = options.files.partition.scope;
  const auto make_values = [&](int partition, bool is_first) {
    // The values that this server began with are of no more use once it is given a copy.
    if (partition == index && !is_first) {
      for (const std::string& name : own.local_names()) own.erase(name);
    }
    return host_partition(plan, partition, is_first ? std::optional(own) : std::nullopt,
                          options.files.checkpoints, threads);
  };
  serve_as_member(current_job(plan), index, make_values, options);
}

}  // namespace flotilla
