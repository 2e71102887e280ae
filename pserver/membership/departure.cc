#include "flotilla/pserver/membership/departure.h"

namespace flotilla {

// Even with no checkpoint to save, the members need a moment to agree on who leaves.
Departure::Departure(const Job& job, const std::optional<CheckpointOptions>& checkpoints,
                     const Cancellation& cancellation)
    : job_(job),
      cancellation_(cancellation),
      grace_seconds_(std::max(checkpoints ? checkpoints->grace_seconds : 0, 2.0)) {}

void Departure::follow(Membership& membership, double now) {
  if (!cancellation_.is_preempted()) cancellation_.check();
  const bool is_job_preempted = membership.view().is_preempted();
  if (!cancellation_.is_preempted() && !is_job_preempted) return;
  if (!preempted_at_) preempted_at_ = now;
  membership.status().set_is_leaving(true);
  if (membership.member_since() == 0)
    fail(ErrorCode::kPeerLost, "{} was told to stop", member_name(membership.self()));
  if (is_job_preempted && !job_.keeps_checkpoints)
    fail(ErrorCode::kPeerLost, "the job was pre-empted");
  if (now - *preempted_at_ > grace_seconds_) {
    fail(ErrorCode::kPeerLost, "the job was pre-empted, and no checkpoint was saved within {} s",
         grace_seconds_);
  }
}

Error expelled_error(const Error& cause) {
  return {ErrorCode::kPeerLost,
          fmt::format("{}; the job goes on without this process", cause.what())};
}

}  // namespace flotilla
