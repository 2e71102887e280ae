#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <thread>

#include "flotilla/runtime/base/mutex.h"

namespace flotilla {

// A thread that runs one task at a time for its owner, and sleeps between them. The destructor
// waits for a task that is running.
class BackgroundThread {
 public:
  // Starts the task. The one before it must have ended. The future rethrows what the task throws.
  std::future<void> start(std::function<void()> work) {
    const MutexLock lock(mutex_);
    next_ = std::packaged_task<void()>(std::move(work));
    changed_.notify_one();
    return next_.get_future();
  }

 private:
  std::packaged_task<void()> await_task(const std::stop_token& stop) {
    const MutexLock lock(mutex_);
    changed_.wait(mutex_, stop, [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return next_.valid(); });
    return std::move(next_);
  }

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::packaged_task<void()> next_ ABSL_GUARDED_BY(mutex_);

  // The thread comes last, so that it is joined before the rest is destroyed.
  std::jthread thread_{[this](const std::stop_token& stop) {
    for (auto task = await_task(stop); task.valid(); task = await_task(stop)) task();
  }};
};

}  // namespace flotilla
