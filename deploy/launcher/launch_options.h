// What a launcher is told, and the checks of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace flotilla {

struct RecoveryOptions {
  int max_restarts = 3;
  double grace_seconds = 60;  // How long SIGTERM waits for a last checkpoint.
};

// Which processes a job has, and where: by counts, by lists of endpoints, or by a rendezvous.
struct ClusterOptions {
  // Returns whether other machines may run some of the processes.
  bool is_spread() const { return !master.empty() || !servers.empty() || !workers.empty(); }
  bool is_given() const { return is_spread() || server_num || worker_num; }

  std::optional<int> server_num = {};
  std::optional<int> worker_num = {};
  std::vector<std::string> servers = {};
  std::vector<std::string> workers = {};
  std::string master = {};
  std::optional<int> nnodes = {};
  std::optional<int> rank = {};
  std::string host = {};
  std::optional<int> start_port = {};
  std::string job_id = {};
  std::string log_dir = {};
  std::optional<int> join = {};  // The first rank, if this machine adds trainers to a running job.
  std::vector<int> gpus = {};    // They are dealt to this machine's trainers in turn.
};

struct LaunchOptions {
  ClusterOptions cluster = {};
  std::vector<std::string> command = {};
  RecoveryOptions recovery = {};
  double timeout_seconds = 120;  // The wait for other launchers, and for names to resolve.

  // Whether the job is meant to keep the machines that it begins with, even if it has slices. With
  // a master, the loss of a launcher then restarts it.
  bool needs_every_machine = false;
  std::optional<bool> uses_gpus = {};  // Whether the trainers use GPUs, if that is known.
};

// Returns the most servers, and also the most trainers, that one machine may run.
int most_processes_of_a_role();

// Each reads an option's value. It throws kConfiguration with a message that calls the option "it".
std::string parse_master_option(const std::string& text);
std::string parse_host_option(const std::string& text);
std::vector<int> parse_gpus_option(const std::string& text);

// Makes this process, and those that it starts, offer Prometheus metrics from this port up if they
// are servers.
void set_metrics_port(int port);

// Gives this process, and those that it starts, this many threads if they are servers.
void set_server_threads(int count);

// Takes the number of machines and this one's rank from mpirun or srun, unless they were given.
// Throws kConfiguration if the options then do not go together.
void complete_cluster_options(ClusterOptions& options);

// Returns whether TRAINING_ROLE is set, as it is in the processes that a launcher starts.
bool has_role_from_environment();

// Throws kConfiguration if this is one of several tasks of mpirun or srun. Copies that each ran a
// whole job would waste the machines and fight over the output.
void refuse_to_be_one_of_several_tasks();

// Warns if the options ask for other numbers of processes than the job that this process is in.
void warn_of_ignored_counts(const ClusterOptions& options, int servers, int trainers);

}  // namespace flotilla
