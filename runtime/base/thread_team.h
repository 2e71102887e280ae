#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "flotilla/runtime/base/mutex.h"

namespace flotilla {

// Returns how many cores this process may run on.
int available_cores();

// A fixed set of threads that share out the tasks of one call, and sleep between calls. The caller
// is one of them, and takes every task that no other has begun. So a thread that is slow to wake,
// or has no free core, holds nothing up.
//
// Call a team from one thread at a time, and not from its own tasks.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size);

  // Returns a team of only the caller, which any number of threads may use at once.
  static ThreadTeam& alone();

  // A shorter element-wise loop is not worth handing to another thread.
  static constexpr int64_t kLeastElementsOfAThread = 16 << 10;

  // Calls work(i) for each i below `count`, and waits for all of them. If any throw, it rethrows
  // the exception of the lowest such i.
  void run(int count, const std::function<void(int)>& work);

  // Calls work(first, end) on ranges that cover [0, total), and that are no shorter than `least`
  // unless the whole is.
  void run_ranges(int64_t total, int64_t least, const std::function<void(int64_t, int64_t)>& work);

  // Returns into how many tasks it pays to cut `total` units, if a task needs `least` of them.
  int tasks_for(int64_t total, int64_t least) const;

 private:
  void take_tasks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The body of each thread but the caller's.
  void work_until_stopped(const std::stop_token& stop);

  int size_;
  Mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable_any finished_;
  const std::function<void(int)>* work_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::vector<std::exception_ptr> failures_ ABSL_GUARDED_BY(mutex_);  // One for each task.

  // These change only under the mutex, and a thread that spins reads them without it.
  std::atomic<int> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;

  // The threads come last, so that they are joined before the rest is destroyed.
  std::vector<std::jthread> threads_;
};

}  // namespace flotilla
