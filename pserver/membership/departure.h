#pragma once

#include "flotilla/pserver/membership/membership.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// What pre-emption means for a member. It asks to leave, and works on until a view says either that
// it has left, or that the job cannot do without it and is pre-empted too.
//
// The job and the cancellation must outlive it. It is not thread-safe.
class Departure {
 public:
  Departure(const Job& job, const std::optional<CheckpointOptions>& checkpoints,
            const Cancellation& cancellation);

  // Throws kCancelled if the process has been cancelled, and kPeerLost once pre-emption has ended
  // its part. Call it often.
  void follow(Membership& membership, double now);

 private:
  const Job& job_;
  const Cancellation& cancellation_;
  double grace_seconds_;
  std::optional<double> preempted_at_;
};

// Returns the error of a process that has failed, or has left, while its job goes on.
Error expelled_error(const Error& cause);

}  // namespace flotilla
