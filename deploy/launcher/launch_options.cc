#include "flotilla/deploy/launcher/launch_options.h"

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/fleet/rendezvous/scheduler_task.h"
#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/pserver/server/server_threads.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/cuda/gpu_list.h"

namespace flotilla {
namespace {

void expect_count_of_list(std::optional<int> count, const Endpoints& list, const char* role) {
  if (!count || list.empty() || *count == std::ssize(list)) return;
  fail(ErrorCode::kConfiguration, "--{0}-num is {1}, but --{0}s lists {2}", role, *count,
       list.size());
}

void check_cluster(const ClusterOptions& options) {
  const auto require = [](bool holds, const char* what) {
    if (!holds) fail(ErrorCode::kConfiguration, "{}", what);
  };
  require(
      !options.join || (!options.servers.empty() && options.workers.empty() && !options.server_num),
      "--join needs the running job's --servers, and excludes --workers and --server-num");
  if (options.master.empty()) {
    require(options.nnodes.value_or(1) == 1 || options.is_spread(),
            "--nnodes or PADDLE_NNODES needs --master, or the lists --servers and --workers");
    require(options.rank.value_or(0) == 0 || options.is_spread(),
            "--rank or PADDLE_RANK needs --master");
    require(options.server_num != 0 && options.worker_num != 0,
            "--server-num and --worker-num must be at least 1, unless there is a --master");
    expect_count_of_list(options.server_num, options.servers, "server");
    expect_count_of_list(options.worker_num, options.workers, "worker");
    return;
  }
  require(options.servers.empty() && options.workers.empty(),
          "--master finds the endpoints itself, so it excludes --servers and --workers");
  require(options.server_num != 0 || options.worker_num != 0,
          "--server-num and --worker-num cannot both be 0");
  require(options.rank < options.nnodes.value_or(1), "--rank must be below --nnodes");
}

}  // namespace

int most_processes_of_a_role() { return kMostOfEachRoleOnAMachine; }

std::string parse_master_option(const std::string& text) {
  if (text.find("://") != std::string::npos)
    fail(ErrorCode::kConfiguration, "give host:port, with no http:// or etcd:// before it");
  expect_endpoint(text, "it");
  return text;
}

std::string parse_host_option(const std::string& text) {
  if (!is_host(text)) fail(ErrorCode::kConfiguration, "{} is not a host", quote(text));
  return without_brackets(text);
}

std::vector<int> parse_gpus_option(const std::string& text) { return parse_gpu_list("it", text); }

void set_metrics_port(int port) { setenv(kMetricsPortVariable, std::to_string(port).c_str(), 1); }

void set_server_threads(int count) {
  setenv(kServerThreadsVariable, std::to_string(count).c_str(), 1);
}

void complete_cluster_options(ClusterOptions& options) {
  // A batch script sets a master for every job, but trainers that join need none.
  if (options.join) options.master.clear();
  const std::optional<SchedulerTask> task = SchedulerTask::from_environment();
  if (task && !options.master.empty() && options.nnodes.value_or(task->count) == task->count) {
    options.nnodes = task->count;
    options.rank = options.rank.value_or(task->rank);
  }
  if (task && options.join) *options.join += task->rank * options.worker_num.value_or(1);
  check_cluster(options);
}

bool has_role_from_environment() { return environment("TRAINING_ROLE").has_value(); }

void refuse_to_be_one_of_several_tasks() {
  const std::optional<SchedulerTask> task = SchedulerTask::from_environment();
  if (!task || task->count == 1) return;
  fail(ErrorCode::kConfiguration,
       "{} says that this is one of {} tasks, but it has no role; pass --master so that they find "
       "each other, or --role-maker mpi to train, or start a single task",
       task->count_variable, task->count);
}

void warn_of_ignored_counts(const ClusterOptions& options, int servers, int trainers) {
  // A launcher passes its own counts on, and they cover only its machine.
  if (environment(kRestartsVariable)) return;
  if (options.server_num.value_or(servers) == servers &&
      options.worker_num.value_or(trainers) == trainers)
    return;
  log(LogLevel::kWarning, "{}, so --server-num and --worker-num are ignored",
      has_role_from_environment() ? "TRAINING_ROLE is set" : "the ranks give the roles");
}

}  // namespace flotilla
