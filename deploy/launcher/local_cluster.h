#pragma once

#include <poll.h>

#include <array>
#include <deque>
#include <functional>
#include <memory>

#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/runtime/os/child_process.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {

struct Member {
  std::string name() const;

  bool is_server;
  int index;
  File log;
  std::unique_ptr<ChildProcess> process = {};
};

// A job's processes on this machine, with their logs and output.
class LocalCluster {
 public:
  // It takes over this process's signals.
  explicit LocalCluster(const LaunchOptions& options);

  // Servers first.
  const std::deque<Member>& members() const { return members_; }

  // Whether its output is passed on to ours.
  static bool is_shown(const Member& member) { return !member.is_server && member.index == 0; }

  // These kill what is left of the earlier processes.
  void start_all(const Layout& layout, int restarts);
  void start(const Member& member, int restarts);

  // Passes output on, while a process runs and the condition holds.
  void wait_while(const std::function<bool()>& condition, double most_seconds);

  // The same for what has come already, whether or not a process runs.
  void catch_up();

  void signal_all(int number) const;

  // Those that asked the launcher to end, in order.
  const std::vector<int>& interruptions() const { return interruptions_; }

 private:
  void open_logs();
  std::map<std::string, std::string> variables_for(const Member& member, int restarts) const;
  bool handle_events(int milliseconds);
  void on_signal(int number);
  void pass_on(const pollfd& pipe, std::FILE* stream) const;

  const LaunchOptions& options_;
  const std::string made_up_job_id_;  // These two serve a job that is all on this machine.
  const std::string made_up_token_;
  Layout layout_;
  std::vector<int> gpus_;  // For each of this machine's trainers.
  Pipe output_;
  Pipe errors_;
  std::array<pollfd, 3> watched_;
  std::deque<Member> members_;
  std::vector<int> interruptions_;
};

}  // namespace flotilla
