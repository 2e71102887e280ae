#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <thread>

#include "flotilla/pserver/membership/departure.h"
#include "flotilla/pserver/membership/peer_links.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/mutex.h"

namespace flotilla {

// One term of one slice.
struct SliceTerm {
  bool operator==(const SliceTerm&) const = default;

  int slice = 0;
  int64_t term = 0;
};

// A trainer process as a member of a job with views. A thread of its own keeps the links to the
// servers, so the process votes and learns of views while its slices compute. It is thread-safe.
class TrainerMember {
 public:
  // The process asks to leave when `process` is pre-empted, unless it is pinned.
  TrainerMember(Job job, int rank, bool is_pinned,
                const std::optional<CheckpointOptions>& checkpoints,
                std::shared_ptr<const Cancellation> process);

  // Returns the newest view. Throws once the job has failed, or this process has left it.
  std::shared_ptr<const proto::View> view() const;

  // Returns a number that changes whenever `view` would give another result.
  int64_t changes() const { return changes_; }

  // Waits a few hundredths of a second, or until `changes` differs from this.
  void wait_for_change(int64_t seen) const;

  bool are_servers_loaded() const;

  // Returns the slices that the view gives this process, and that it has not begun. They count as
  // running until `let_go`.
  std::vector<SliceTerm> take_new_slices();

  // Returns whether the view still gives the slice to this process, in this term.
  bool owns(const proto::View& view, SliceTerm slice) const;

  void note_step(double seconds_computed);

  // These three take a slice that is running.
  void note_finished(SliceTerm slice);
  void note_lost_link(SliceTerm slice);
  void let_go(SliceTerm slice);

  // Ends the job as failed, and returns the error that this process should end with. That is
  // another if the job had failed before, or has gone on without this process.
  Error fail_job(const Error& error);

  // Says that a pinned trainer has done its part.
  void leave();

 private:
  proto::MemberStatus::RunningSlice& running(SliceTerm slice) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void run(const std::stop_token& stop);
  void poll();
  void share_view();
  void share_state();
  void publish(std::optional<Error> error);

  // Only the member's thread uses this group.
  const Job job_;
  const std::shared_ptr<const Cancellation> process_;
  const Credentials credentials_ = Credentials::from_environment();
  Transport transport_ = Transport::connect({}, credentials_, job_.timeout_seconds);
  Membership membership_;
  PeerLinks peers_{job_, credentials_, transport_, membership_, {}};
  Departure departure_;
  AwakeClock clock_;
  double next_timing_ = 0;
  bool has_joined_ = false;

  const MemberId id_ = membership_.self().id();
  std::atomic<int64_t> changes_ = 0;
  mutable Mutex mutex_;
  mutable std::condition_variable_any changed_;
  std::shared_ptr<const proto::View> view_ ABSL_GUARDED_BY(mutex_) =
      std::make_shared<proto::View>();
  bool are_servers_loaded_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<proto::MemberStatus::RunningSlice> running_ ABSL_GUARDED_BY(mutex_);
  bool have_slices_changed_ ABSL_GUARDED_BY(mutex_) = false;
  double seconds_computed_ ABSL_GUARDED_BY(mutex_) = 0;  // These two are since the last status.
  int64_t steps_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Error> own_error_ ABSL_GUARDED_BY(mutex_);  // The thread has yet to pass it on.
  std::optional<Error> final_error_ ABSL_GUARDED_BY(mutex_);
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;

  std::jthread thread_;  // It comes last, so that it is joined before the rest is destroyed.
};

}  // namespace flotilla
