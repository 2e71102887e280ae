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

// A server or a trainer that this machine runs. Its log stays open when it is restarted.
struct JobProcess {
  // Returns a name such as "server 0" or "trainer 2".
  std::string name() const;

  // Returns whether the launcher copies this process's output to its own, as it does for trainer 0.
  bool has_forwarded_output() const { return !is_server && index == 0; }

  bool is_server;
  int index;  // It counts among the processes of the same role in the whole job.
  File log;
  std::filesystem::path member_file;  // See pserver/membership/member_file.h.
  std::unique_ptr<ChildProcess> child = {};
  bool is_excused = false;  // Whether its end, if it has ended, is no failure of the job's.
};

// Starts and watches a job's processes on this machine, and keeps their logs. It owns the
// processes, and kills those that are left when it is destroyed.
//
// The options must outlive it. It is not thread-safe.
class LocalCluster {
 public:
  // Takes over the launcher's signals, so it must be constructed before any thread is started.
  // The processes are told to make `progress_file` at each checkpoint.
  LocalCluster(const LaunchOptions& options, std::string progress_file);

  LocalCluster(const LocalCluster&) = delete;
  LocalCluster& operator=(const LocalCluster&) = delete;
  ~LocalCluster();

  // The servers come first in the list.
  std::deque<JobProcess>& processes() { return processes_; }
  const std::deque<JobProcess>& processes() const { return processes_; }

  // Each first kills what is left of the processes that it replaces.
  void start_all(const JobLayout& layout, int restarts);
  void start(const JobProcess& process, int restarts);

  // Returns whether any process has yet to end.
  bool is_running() const;

  // Forwards output and handles signals, for as long as a process runs and the condition holds.
  void wait_while(const std::function<bool()>& condition, double most_seconds);

  // Handles the output and the signals that have already arrived, whether or not a process runs.
  void handle_pending_events();

  void signal_all(int number) const;

  // Returns the signals that have asked the launcher to end, in the order in which they came.
  const std::vector<int>& stop_signals() const { return stop_signals_; }

 private:
  void open_logs();
  void remove_member_files() const;
  std::map<std::string, std::string> variables_for(const JobProcess& process, int restarts) const;
  bool handle_events(int milliseconds);
  void on_signal(int number);
  void forward_output(const pollfd& pipe, std::FILE* stream) const;

  const LaunchOptions& options_;
  const std::string progress_file_;

  // A job that runs wholly on this machine gets this id and token, unless the user gave them.
  const std::string generated_job_id_;
  const std::string generated_token_;

  JobLayout layout_;
  std::vector<int> gpus_;  // It has one entry for each of this machine's trainers, or none at all.
  Pipe output_;            // Trainer 0 writes its standard output here.
  Pipe errors_;            // Trainer 0 writes its standard error here.
  std::array<pollfd, 3> watched_;  // The signals, `output_` and `errors_`, in that order.
  std::deque<JobProcess> processes_;
  std::vector<int> stop_signals_;
};

}  // namespace flotilla
