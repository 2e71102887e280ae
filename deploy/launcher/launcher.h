#pragma once

#include <string>
#include <vector>

namespace flotilla {

// How many times the launcher has restarted the job or one of its trainers.
inline constexpr const char* kRestartsVariable = "FLOTILLA_RESTARTS";

struct RecoveryOptions {
  int max_restarts = 3;
  double grace_seconds = 60;  // From SIGTERM until the end, for a last checkpoint.
};

struct LaunchOptions {
  int server_num = 1;
  int worker_num = 1;
  std::string log_dir = "log";
  std::vector<std::string> command = {};
  RecoveryOptions recovery = {};
  bool rejoin = false;  // Whether a trainer that crashes is restarted alone.
};

// Runs the command as the servers and trainers of one job on this machine, and returns the exit
// code. Each process has a log; trainer 0's output is also passed on. After a crash or a lost peer
// it starts them again. Call it before any thread is started, since it takes over the signals.
int launch(const LaunchOptions& options);

}  // namespace flotilla
