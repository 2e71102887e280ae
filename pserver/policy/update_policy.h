#pragma once

#include <functional>
#include <span>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {

// Combines the gradients in these Push messages, in the order given, and applies them to the
// server's parameters as one update.
using ApplyPushes = std::function<void(std::span<const Message>)>;

// For each rank, whether that trainer is inactive: it is waiting in a collective (a barrier or a
// gather), or it has stopped. An inactive trainer sends no gradients, so nobody may wait for one.
using InactiveRanks = std::vector<bool>;

// Throws kBadData if a trainer's request is for another step than the one that the trainer is on.
inline void expect_step(int rank, int64_t step, int64_t expected) {
  if (step == expected) return;
  fail(ErrorCode::kBadData, "trainer {} is at step {}, but should be at step {}", rank, step,
       expected);
}

// An UpdatePolicy decides when one server applies gradients, and when a trainer may go on. It knows
// neither the network nor the parameters, and makes updates through an ApplyPushes callback.
//
// The server's Dispatcher owns the policy. A policy is not thread-safe.
class UpdatePolicy {
 public:
  virtual ~UpdatePolicy() = default;

  // Returns whether the server may now handle a Read or a Push that trainer `rank` made for `step`.
  // If not, the caller keeps the request and asks again later. Throws if the request could never be
  // handled.
  virtual bool admits(int rank, int64_t step, const InactiveRanks& inactive) const = 0;

  // Takes a Push that the policy has allowed, and either applies it or keeps it for later.
  virtual void push(int rank, Message message) = 0;

  // Applies the kept Pushes if they are due, and returns whether it made an update.
  virtual bool settle(const InactiveRanks& /*inactive*/) { return false; }

  // Returns whether all trainers take each step together, so that timing must change no result.
  virtual bool is_lockstep() const { return false; }

  // Returns whether the policy keeps a Push that it has not yet applied.
  virtual bool is_gathering() const { return false; }

  // Returns the step that the trainer's next Push must be for, or 0 if the policy counts no steps.
  virtual int64_t step_of(int /*rank*/) const { return 0; }

  // Gives a new replica's policy such a step, of a policy that was not gathering.
  virtual void set_step(int /*rank*/, int64_t /*step*/) {}

  // Returns how many steps have been applied, if the policy is in lockstep.
  virtual int64_t applied_steps() const { return 0; }

  // Puts all trainers on one step, and returns that step. The server calls this when it releases a
  // collective.
  virtual int64_t regroup() = 0;

  // Returns the ranks of the trainers that others are waiting for.
  virtual std::vector<int> awaited(const InactiveRanks& inactive) const = 0;
};

}  // namespace flotilla
