// A mutex whose use clang checks. Mark each member that a mutex protects with ABSL_GUARDED_BY, and
// each function that needs it held with ABSL_EXCLUSIVE_LOCKS_REQUIRED.
//
// std::mutex carries no annotations, and Debian's absl::Mutex gives false reports under
// ThreadSanitizer, so this wraps the first in the annotations of the second.
#pragma once

#include <absl/base/thread_annotations.h>

#include <mutex>

namespace flotilla {

// A thread that holds a Mutex can pass it to the `wait` of a std::condition_variable_any.
class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  bool try_lock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) { return mutex_.try_lock(); }

 private:
  std::mutex mutex_;
};

// Holds a Mutex for as long as it lives.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

}  // namespace flotilla
