#pragma once

#include <atomic>
#include <chrono>

#include <memory>
#include "flotilla/runtime/base/fail.h"

namespace flotilla {

// Lets any thread, or a signal handler, end another thread's wait for its peers. The waiting thread
// calls `check` as it waits. Every method is thread-safe.
class Cancellation {
 public:
  // A thread's waits for data end with the job that the thread works for. Nothing else ties a
  // dataset to its job. The result is null if the thread has no job, or if that is over.
  static std::shared_ptr<const Cancellation> of_this_thread() {
    std::shared_ptr<const Cancellation> current = threads_own().lock();
    return current && !current->is_job_over_ ? current : nullptr;
  }
  static void set_for_this_thread(const std::shared_ptr<const Cancellation>& cancellation) {
    threads_own() = cancellation;
  }
  // If the thread has no job, it works for a new one for as long as anything holds the result.
  static std::shared_ptr<Cancellation> of_this_thread_or_new() {
    if (const auto current = of_this_thread())
      return std::const_pointer_cast<Cancellation>(current);
    auto made = std::make_shared<Cancellation>();
    set_for_this_thread(made);
    return made;
  }
  void end_job() { is_job_over_ = true; }

  // Makes `check` throw kCancelled from now on.
  void request() { requested_ = true; }

  // Does what `request` does, and ends the computing of the job's threads too.
  void interrupt() {
    interrupted_ = true;
    request();
  }

  // Makes `check` throw kPeerLost once the grace period has passed, counted from the first call.
  void preempt() {
    Clock::time_point never = {};
    preempted_at_.compare_exchange_strong(never, Clock::now());
  }
  bool is_preempted() const { return preempted_at_.load() != Clock::time_point(); }

  // Sets the grace period, which is 0 at first. A job allows one for as long as it has work that a
  // checkpoint could save.
  void set_grace(double seconds) { grace_seconds_ = seconds; }

  // Throws if the job has been cancelled, or has been pre-empted and its grace period is over.
  void check() const {
    if (requested_) fail(ErrorCode::kCancelled, "the job was cancelled");
    if (!is_preempted()) return;
    const double grace = grace_seconds_;
    if (std::chrono::duration<double>(Clock::now() - preempted_at_.load()).count() < grace) return;
    fail(ErrorCode::kPeerLost, "the job was pre-empted{}",
         grace == 0 ? "" : fmt::format(", and no checkpoint was saved within {} s", grace));
  }

 private:
  friend class InterruptionCheck;
  using Clock = std::chrono::steady_clock;

  static std::weak_ptr<const Cancellation>& threads_own() {
    thread_local std::weak_ptr<const Cancellation> cancellation;
    return cancellation;
  }

  std::atomic<bool> is_job_over_ = false;
  std::atomic<bool> requested_ = false;
  std::atomic<bool> interrupted_ = false;
  std::atomic<Clock::time_point> preempted_at_;
  std::atomic<double> grace_seconds_ = 0;
};

// A long computation makes one of these, and calls it between its parts. The call throws kCancelled
// once a CancellationGuard of the thread has been cancelled.
class InterruptionCheck {
 public:
  void operator()() const {
    if (job_ && job_->interrupted_) fail(ErrorCode::kCancelled, "the call was interrupted");
  }

 private:
  std::shared_ptr<const Cancellation> job_ = Cancellation::of_this_thread();
};

}  // namespace flotilla
