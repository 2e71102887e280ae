#pragma once

#include <optional>
#include <string>
#include <vector>

namespace flotilla {

struct RecoveryOptions {
  int max_restarts = 3;
  double grace_seconds = 60;  // From SIGTERM until the end, for a last checkpoint.
};

// Which processes a job has, and where: by counts, by lists of endpoints, or by a rendezvous.
struct ClusterOptions {
  // Whether other machines may have a share.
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
  std::vector<int> gpus = {};  // For this machine's trainers, in turn.
};

struct LaunchOptions {
  ClusterOptions cluster = {};
  std::vector<std::string> command = {};
  RecoveryOptions recovery = {};
  double timeout_seconds = 120;        // For other launchers, and for names to resolve.
  bool rejoin = false;                 // Whether a trainer that crashes is restarted alone.
  std::optional<bool> uses_gpus = {};  // Whether the trainers do, if that is known.
};

}  // namespace flotilla
