#include "flotilla/deploy/cli/cluster_flags.h"

#include <cstdlib>

#include "flotilla/fleet/strategy.h"

namespace flotilla::cli {
namespace {

constexpr int kMostMachines = 4096;
constexpr int kMostServerThreads = 1024;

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
             [&options](const std::string& text) { options.master = parse_master_option(text); });
  parser.one({"--nnodes", "N", "How many meet there (default: the tasks of srun or mpirun, or 1)"},
             [&options](const std::string& text) {
               if (text.find(':') != std::string::npos)
                 fail_usage("{} is a range; give one number, and add trainers later with --join",
                            quote(text));
               options.nnodes = number_within(text, 1, kMostMachines);
             });
  parser.one({"--rank", "R", "This one's place among them (default: the master's host first)"},
             [&options](const std::string& text) {
               if (const int rank = number_within(text, -1, kMostMachines); rank >= 0)
                 options.rank = rank;
             });
}

// Scripts for Fleet's launcher pass these options, which have no meaning here.
void add_ignored_flags(OptionParser& parser) {
  const std::string heading = parser.section("");
  parser.one(
      {"--gloo-port,--with-gloo,--http-port,--legacy,--print-config,--cluster-node-ips", "X", ""},
      [](const std::string&) {});
  parser.one({"--run-mode", "MODE", ""}, [](const std::string& mode) {
    if (mode != "ps") fail_usage("{} is not ps, the only mode", quote(mode));
  });
  parser.section(heading);
}

}  // namespace

void add_cluster_flags(OptionParser& parser, ClusterOptions& options, const char* default_log_dir) {
  parser.one({"--server-num", "S", "Server processes to start on this machine"},
             set_number(options.server_num, 0, most_processes_of_a_role()));
  parser.one({"--worker-num,--trainer-num", "N", "Trainer processes to start on this machine"},
             set_number(options.worker_num, 0, most_processes_of_a_role()));
  parser.one({"--server-threads", "T", "Threads of each server (default: its share of the cores)"},
             [](const std::string& text) {
               set_server_threads(number_within<int>(text, 1, kMostServerThreads));
             });
  add_master_flags(parser, options);
  parser.list({"--servers,--endpoints", "HOST:PORT,...", "Instead: all the job's servers"},
              options.servers);
  parser.list(
      {"--workers,--trainers", "HOST[:PORT],...", "And its trainers. This machine's are started"},
      options.workers);
  parser.one(
      {"--join", "RANK", "Only add trainers, from this rank up, to a job with slices at --servers"},
      set_number(options.join, 0, kMostSlices));
  parser.one({"--host,--node-ip", "HOST", "This machine, as the others reach it (default POD_IP)"},
             [&options](const std::string& text) { options.host = parse_host_option(text); });
  parser.one({"--start-port", "PORT", "Number this machine's ports from here (default: free ones)"},
             set_number(options.start_port, 1, UINT16_MAX - 2 * most_processes_of_a_role()));
  parser.one({"--gpus,--devices,--selected-gpus", "ID,...",
              "For this machine's trainers, in turn (default FLAGS_selected_gpus, or 0,1,...)"},
             [&options](const std::string& text) { options.gpus = parse_gpus_option(text); });
  parser.one({"--job-id", "NAME", "Keeps out the processes of other jobs"},
             set_text(options.job_id));
  parser.one({"--log-dir", "DIR",
              fmt::format("For serverlog.<i> and workerlog.<i> (default {})", default_log_dir)},
             set_text(options.log_dir));
  parser.one(
      {"--metrics-port", "PORT", "A host's servers offer Prometheus metrics from this port up"},
      [](const std::string& text) { set_metrics_port(number_within<int>(text, 1, UINT16_MAX)); });
  add_ignored_flags(parser);
}

void complete_cluster_flags(OptionParser& parser, ClusterOptions& options) {
  std::vector<ConfigEntry> entries;
  for (const auto& [variable, option] : kLauncherVariables) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0')
      entries.push_back({option, {std::string(without_spaces(value))}, variable});
  }
  parser.fill_in(entries);
  complete_cluster_options(options);
}

}  // namespace flotilla::cli
