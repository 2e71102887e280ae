#pragma once

#include <atomic>
#include <csignal>
#include <thread>

#include "flotilla/fleet/fleet.h"

namespace flotilla {

// Turns SIGTERM and Ctrl-C into a request for a last checkpoint, and ends the process if that takes
// longer than the grace. Make it before any other thread is started.
class Preemption {
 public:
  Preemption(Fleet& fleet, double grace_seconds);

  // Until then a signal ends the process at once.
  void begin_work() { has_work_ = true; }

  // If a signal has come.
  std::optional<int> exit_code() const;

 private:
  void watch(const std::stop_token& stop);

  Fleet& fleet_;
  double grace_seconds_;
  sigset_t signals_ = {};
  std::atomic<bool> has_work_ = false;
  std::atomic<int> received_ = 0;
  std::jthread watcher_;
};

}  // namespace flotilla
