// `flotilla train` either launches copies of itself, or is one process of the job.
#include <sched.h>

#include <cstdlib>

#include "flotilla/deploy/cli/commands.h"
#include "flotilla/deploy/cli/train_flags.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/gpu_shares.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/deploy/launcher/process_setup.h"
#include "flotilla/deploy/launcher/signal_watcher.h"

namespace flotilla::cli {
namespace {

// Without a role from the environment, the servers get made-up endpoints.
void print_programs(const TrainFlags& flags, const Fleet& fleet) {
  std::vector<std::string> servers = fleet.server_endpoints();
  int trainers = fleet.worker_num();
  if (servers.empty()) {
    trainers = flags.cluster.worker_num.value_or(1);
    for (int i = 0; i < flags.cluster.server_num.value_or(1); ++i)
      servers.push_back(fmt::format("server-{}:6170", i));
  }
  print_result(job::describe_programs(flags.job, servers, trainers));
}

int launch_copies(const TrainFlags& flags, const Arguments& arguments) {
  // The copies write to a pipe, but should show progress as this process would.
  setenv("FLOTILLA_PROGRESS", job::progress_style().c_str(), 1);
  const DistributedStrategy& strategy = flags.job.strategy;
  LaunchOptions copies{.cluster = flags.cluster,
                       .command = {std::filesystem::read_symlink("/proc/self/exe"), "train"},
                       .recovery = flags.recovery,
                       .timeout_seconds = strategy.timeout_seconds,
                       .needs_every_machine = strategy.slices == 0 && strategy.replicas == 1,
                       .uses_gpus = flags.job.uses_gpu};
  copies.command.insert(copies.command.end(), arguments.begin(), arguments.end());
  if (copies.cluster.log_dir.empty()) copies.cluster.log_dir = job::default_log_folder(flags.job);
  return launch(copies);
}

void expect_servers_for_replicas(const TrainFlags& flags) {
  const int replicas = flags.job.strategy.replicas;
  if (replicas > flags.cluster.server_num.value_or(1))
    fail_usage("--replicas {0} needs a --server-num of at least {0}", replicas);
}

// Here the launcher claims the output and prints the summary. On several machines, trainer 0 does.
int launch_local_cluster(const TrainFlags& flags, Arguments arguments) {
  job::LocalClusterJob local_job(flags.job);
  expect_servers_for_replicas(flags);
  const int trainers = flags.cluster.worker_num.value_or(1);
  if (flags.job.uses_gpu) expect_gpus(deal_gpus(flags.cluster, trainers));
  if (const std::optional<job::TrainSummary> finished = local_job.claim_output(trainers)) {
    print_result(job::to_json(*finished));
    return kExitDone;
  }
  arguments.insert(arguments.begin(), "--output-is-claimed");
  const int code = launch_copies(flags, arguments);
  if (code == kExitDone) print_result(job::to_json(local_job.summary()));
  return code;
}

// Otherwise a trainer that a server's answer wakes takes that server's core, and the next trainer's
// answer waits. A policy that the user chose stays, and a refusal costs only speed.
void wake_without_preempting() {
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &priority);
}

// The user asked for the profile, so no log level hides it.
void print_profile(const job::ProfileReport& report) {
  print_notice(fmt::format("{}: {}The trace is {}\n", report.process, report.summary,
                           quote(report.trace.native())));
}

int train_in_this_process(const TrainFlags& flags, Fleet& fleet) {
  SignalWatcher signals(flags.recovery.grace_seconds);
  if (flags.has_mpi_roles) {
    fleet.init(MPISymetricRoleMaker({flags.cluster.master, flags.cluster.host, flags.cluster.job_id,
                                     flags.job.strategy.timeout_seconds}));
  }
  fleet.set_default_job_id(flags.cluster.job_id);
  if (fleet.server_num() != 0)
    warn_of_ignored_counts(flags.cluster, fleet.server_num(), fleet.worker_num());
  try {
    job::ProgressLine line;
    const std::optional<job::TrainSummary> summary =
        job::train(flags.job, fleet,
                   {.stop = signals.stop_token(),
                    .on_ready = [&] { signals.begin_work(); },
                    .on_progress = [&](const job::Progress& progress) { line.show(progress); },
                    .on_profile = print_profile});
    // A local launcher prints the summary once, however often it restarts the job.
    if (summary && !flags.job.output_is_claimed) print_result(job::to_json(*summary));
  } catch (const Error& error) {
    // A scheduler signals a pipe command too, whose failure must not pass for the job's.
    const std::optional<int> code = signals.exit_code();
    if (!code) throw;
    print_error(error);
    return *code;
  }
  return kExitDone;
}

}  // namespace

int run_train(OptionParser& parser, const Arguments& arguments) {
  const std::optional<TrainFlags> flags = parse_train_flags(parser, arguments);
  if (!flags) return kExitDone;
  Fleet fleet;
  if (flags->print_programs) {
    fleet.init(PaddleCloudRoleMaker());
    print_programs(*flags, fleet);
    return kExitDone;
  }
  job::check_options(flags->job);
  if (!flags->has_mpi_roles) fleet.init(PaddleCloudRoleMaker());
  if (flags->has_mpi_roles || fleet.server_num() != 0) {
    wake_without_preempting();
    return train_in_this_process(*flags, fleet);
  }
  if (flags->cluster.is_spread()) return launch_copies(*flags, arguments);
  refuse_to_be_one_of_several_tasks();
  // A job that follows a folder has no data for its launcher to read beforehand.
  if (flags->cluster.is_given() && flags->job.follow) return launch_copies(*flags, arguments);
  if (flags->cluster.is_given()) return launch_local_cluster(*flags, arguments);
  return train_in_this_process(*flags, fleet);
}

}  // namespace flotilla::cli
