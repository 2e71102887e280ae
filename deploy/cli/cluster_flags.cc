#include "flotilla/deploy/cli/cluster_flags.h"

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/fleet/rendezvous/scheduler_task.h"
#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/cuda/gpu_list.h"

namespace flotilla {
namespace {

constexpr int kMostMachines = 4096;

constexpr std::pair<const char*, const char*> kLauncherVariables[] = {
    {"PADDLE_MASTER", "master"},
    {"PADDLE_NNODES", "nnodes"},
    {"PADDLE_RANK", "rank"},
    {"PADDLE_JOB_ID", "job-id"},
    {"PADDLE_SERVER_NUM", "server-num"},
    {"PADDLE_TRAINER_NUM", "worker-num"},
    {"PADDLE_SERVERS_ENDPOINTS", "servers"},
    {"PADDLE_TRAINERS_ENDPOINTS", "workers"},
    {"PADDLE_LOG_DIR", "log-dir"},
    {"PADDLE_RUN_MODE", "run-mode"},
    {"PADDLE_MAX_RESTART", "max-restarts"},
    {"POD_IP", "host"},
    {"FLAGS_START_PORT", "start-port"}};

void add_master_flags(OptionParser& parser, ClusterOptions& options) {
  parser.one({"--master", "HOST:PORT", "Where the launchers of several machines meet"},
             [&options](const std::string& text) {
               if (text.find("://") != std::string::npos)
                 fail(ErrorCode::kConfiguration,
                      "give host:port, with no http:// or etcd:// before it");
               expect_endpoint(text, "it");
               options.master = text;
             });
  parser.one({"--nnodes", "N", "How many meet there (default: the tasks of srun or mpirun, or 1)"},
             [&options](const std::string& text) {
               if (text.find(':') != std::string::npos)
                 fail(ErrorCode::kConfiguration, "{} is a range, but a job is not elastic",
                      quote(text));
               options.nnodes = number_within(text, 1, kMostMachines);
             });
  parser.one({"--rank", "R", "This one's place among them (default: the master's host first)"},
             [&options](const std::string& text) {
               if (const int rank = number_within(text, -1, kMostMachines); rank >= 0)
                 options.rank = rank;
             });
}

// Scripts pass these, and nothing here needs them.
void add_idle_flags(OptionParser& parser) {
  const std::string heading = parser.section("");
  parser.one(
      {"--gloo-port,--with-gloo,--http-port,--legacy,--print-config,--cluster-node-ips", "X", ""},
      [](const std::string&) {});
  parser.one({"--run-mode", "MODE", ""}, [](const std::string& mode) {
    if (mode != "ps") fail(ErrorCode::kConfiguration, "{} is not ps, the only mode", quote(mode));
  });
  parser.section(heading);
}

void expect_count_of_list(std::optional<int> count, const Endpoints& list, const char* role) {
  if (!count || list.empty() || *count == std::ssize(list)) return;
  fail(ErrorCode::kConfiguration, "--{0}-num is {1}, but --{0}s lists {2}", role, *count,
       list.size());
}

void check_cluster(const ClusterOptions& options) {
  const auto require = [](bool holds, const char* what) {
    if (!holds) fail(ErrorCode::kConfiguration, "{}", what);
  };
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

void add_cluster_flags(OptionParser& parser, ClusterOptions& options, const char* default_log_dir) {
  parser.one({"--server-num", "S", "Server processes to start on this machine"},
             set_number(options.server_num, 0, kMostOfEachRoleOnAMachine));
  parser.one({"--worker-num,--trainer-num", "N", "Trainer processes to start on this machine"},
             set_number(options.worker_num, 0, kMostOfEachRoleOnAMachine));
  add_master_flags(parser, options);
  parser.list({"--servers,--endpoints", "HOST:PORT,...", "Instead: all the job's servers"},
              options.servers);
  parser.list(
      {"--workers,--trainers", "HOST[:PORT],...", "And its trainers. This machine's are started"},
      options.workers);
  parser.one({"--host,--node-ip", "HOST", "This machine, as the others reach it (default POD_IP)"},
             [&options](const std::string& text) {
               if (!is_host(text)) fail(ErrorCode::kConfiguration, "{} is not a host", quote(text));
               options.host = without_brackets(text);
             });
  parser.one({"--start-port", "PORT", "Number this machine's ports from here (default: free ones)"},
             set_number(options.start_port, 1, UINT16_MAX - 2 * kMostOfEachRoleOnAMachine));
  parser.one({"--gpus,--devices,--selected-gpus", "ID,...",
              "For this machine's trainers, in turn (default FLAGS_selected_gpus, or 0,1,...)"},
             [&options](const std::string& text) { options.gpus = parse_gpu_list("it", text); });
  parser.one({"--job-id", "NAME", "Keeps out the processes of other jobs"},
             set_text(options.job_id));
  parser.one({"--log-dir", "DIR",
              fmt::format("For serverlog.<i> and workerlog.<i> (default {})", default_log_dir)},
             set_text(options.log_dir));
  parser.one(
      {"--metrics-port", "PORT", "A host's servers offer Prometheus metrics from this port up"},
      [](const std::string& text) {
        setenv(kMetricsPortVariable,
               std::to_string(number_within<int>(text, 1, UINT16_MAX)).c_str(), 1);
      });
  add_idle_flags(parser);
}

void complete_cluster_flags(OptionParser& parser, ClusterOptions& options) {
  std::vector<ConfigEntry> entries;
  for (const auto& [variable, option] : kLauncherVariables) {
    if (const std::optional<std::string> value = environment(variable))
      entries.push_back({option, {std::string(trim(*value))}, variable});
  }
  parser.fill_in(entries);
  if (const std::optional<SchedulerTask> task = SchedulerTask::from_environment();
      task && !options.master.empty() && options.nnodes.value_or(task->count) == task->count) {
    options.nnodes = task->count;
    options.rank = options.rank.value_or(task->rank);
  }
  check_cluster(options);
}

void refuse_to_be_one_of_several_tasks() {
  const std::optional<SchedulerTask> task = SchedulerTask::from_environment();
  if (!task || task->count == 1) return;
  fail(ErrorCode::kConfiguration,
       "{} says that this is one of {} tasks, but it has no role; pass --master so that they find "
       "each other, or --role-maker mpi to train, or start a single task",
       task->count_variable, task->count);
}

}  // namespace flotilla
