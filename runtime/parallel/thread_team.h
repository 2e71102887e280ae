#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "flotilla/runtime/base/mutex.h"

namespace flotilla {

// A fixed set of threads that run one function together, and sleep between calls. The thread that
// calls `run` is member 0, and the team owns the others. Call it from one thread at a time.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size);

  // Calls work(i) on each member i below `count`, which is from 1 to the team's size, and waits for
  // all of them. If any throw, it rethrows the exception of the lowest such member.
  void run(int count, const std::function<void(int)>& work);

 private:
  using Work = std::function<void(int)>;

  // The body of each thread but the caller's.
  void work_until_stopped(int member, const std::stop_token& stop);

  Mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable_any finished_;
  int64_t round_ ABSL_GUARDED_BY(mutex_) = 0;  // Counts the calls of `run`.
  const Work* work_ ABSL_GUARDED_BY(mutex_) = nullptr;
  int count_ ABSL_GUARDED_BY(mutex_) = 0;    // The members that take part in this round.
  int running_ ABSL_GUARDED_BY(mutex_) = 0;  // Those still at work, not counting the caller.
  std::vector<std::exception_ptr> failures_ ABSL_GUARDED_BY(mutex_);  // One for each member.

  // The threads come last, so that they are joined before the rest is destroyed.
  std::vector<std::jthread> threads_;
};

}  // namespace flotilla
