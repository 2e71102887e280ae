#pragma once

#include <atomic>
#include <csignal>
#include <optional>
#include <stop_token>
#include <thread>

namespace flotilla {

// Turns SIGTERM and Ctrl-C into a stop request, and ends the process if stopping takes longer than
// the grace period. It blocks those signals, so construct it before any other thread is started.
class SignalWatcher {
 public:
  explicit SignalWatcher(double grace_seconds);

  std::stop_token stop_token() const { return stop_source_.get_token(); }

  // Says that the process now has work to save. Until then, a signal ends it at once.
  void begin_work() { has_work_ = true; }

  // Returns the exit code for the signal that has come, or nothing if none has.
  std::optional<int> exit_code() const;

 private:
  void watch(const std::stop_token& stop);

  double grace_seconds_;
  std::stop_source stop_source_;
  sigset_t signals_ = {};
  std::atomic<bool> has_work_ = false;
  std::atomic<int> received_ = 0;
  std::jthread watcher_;
};

}  // namespace flotilla
