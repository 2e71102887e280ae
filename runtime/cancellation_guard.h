#pragma once

#include <atomic>
#include <memory>

namespace flotilla {

class Cancellation;

// Lets another thread or a signal handler end the library's calls on the thread that makes the
// guard. If that thread works for a job, `cancel` ends the job as Fleet::cancel does.
// Once the guard is gone, the thread can read data and join another job again.
class CancellationGuard {
 public:
  [[nodiscard]] CancellationGuard();
  CancellationGuard(const CancellationGuard&) = delete;
  CancellationGuard& operator=(const CancellationGuard&) = delete;
  ~CancellationGuard();

  // Makes the current or next call throw kCancelled. A wait ends at once, and a computation after
  // the op or the record that it is at. A step that has begun its updates finishes them.
  void cancel();

 private:
  std::shared_ptr<Cancellation> cancellation_;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace flotilla
