// Threads that the library starts for housekeeping. They take no signals, so it does not matter
// whether a program sets up its own handling of those before or after they start.
#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <future>
#include <thread>

namespace flotilla {

// Blocks every signal on this thread for as long as it lives. Threads that are started meanwhile,
// such as another library's, inherit that and so never take a signal.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_ = {};
};

std::jthread start_in_background(std::function<void(const std::stop_token&)> work);

// Runs `work` on a new thread. The future's destructor waits for that thread.
template <typename Work>
auto run_in_background(Work work) {
  const SignalsBlocked blocked;
  return std::async(std::launch::async, std::move(work));
}

// Calls `task`, which must not throw, after each period until the thread is destroyed.
std::jthread repeat_in_background(std::chrono::milliseconds period, std::function<void()> task);

}  // namespace flotilla
