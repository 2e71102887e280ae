#include "flotilla/runtime/os/background_thread.h"

#include <condition_variable>

#include "flotilla/runtime/base/mutex.h"

namespace flotilla {

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::jthread start_in_background(std::function<void(const std::stop_token&)> work) {
  const SignalsBlocked blocked;
  return std::jthread(std::move(work));
}

std::jthread repeat_in_background(std::chrono::milliseconds period, std::function<void()> task) {
  return start_in_background([period, repeated = std::move(task)](const std::stop_token& stop) {
    Mutex mutex;  // It guards nothing, but a wait that a stop can end needs a mutex.
    const MutexLock lock(mutex);
    std::condition_variable_any sleep;
    while (!sleep.wait_for(mutex, stop, period, [&] { return stop.stop_requested(); })) repeated();
  });
}

}  // namespace flotilla
