#pragma once

#include <string>
#include <vector>

namespace flotilla {

struct LaunchOptions {
  int server_num = 1;
  int worker_num = 1;
  std::string log_dir = "log";
  std::vector<std::string> command = {};
};

// Runs the command as the servers and trainers of one job on this machine, and returns the exit
// code. Each process has a log; trainer 0's output is also passed on. The first failure ends all.
// Call it before any thread is started, since it takes over the signals.
int launch(const LaunchOptions& options);

}  // namespace flotilla
