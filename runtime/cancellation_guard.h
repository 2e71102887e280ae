#pragma once

#include <atomic>
#include <memory>

namespace flotilla {

class Cancellation;

// Lets another thread or a signal handler end the waits, for peers and for data, of the thread that
// makes the guard. If that thread works for a job, `cancel` ends the job as Fleet::cancel does.
// Once the guard is gone, the thread can read data and join another job again.
class CancellationGuard {
 public:
  [[nodiscard]] CancellationGuard();
  CancellationGuard(const CancellationGuard&) = delete;
  CancellationGuard& operator=(const CancellationGuard&) = delete;
  ~CancellationGuard();

  // Makes the current or next wait throw kCancelled.
  void cancel();

 private:
  std::shared_ptr<Cancellation> cancellation_;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace flotilla
