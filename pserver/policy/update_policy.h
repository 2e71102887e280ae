#pragma once

#include <functional>
#include <span>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {

// Makes one update from these Pushes.
using ApplyPushes = std::function<void(std::span<const Message>)>;

// For each rank, whether it is waiting in a collective or has stopped.
using AwayRanks = std::vector<bool>;

inline void expect_step(int rank, int64_t step, int64_t expected) {
  if (step == expected) return;
  fail(ErrorCode::kBadData, "trainer {} is at step {}, but should be at step {}", rank, step,
       expected);
}

// Decides when one server applies gradients and when a trainer may go on. It knows neither the
// network nor the parameters.
class UpdatePolicy {
 public:
  virtual ~UpdatePolicy() = default;

  // Whether a Read or a Push that a trainer makes for `step` can be handled now. Throws if it never
  // could.
  virtual bool admits(int rank, int64_t step, const AwayRanks& away) const = 0;

  // Takes a Push that was admitted.
  virtual void push(int rank, Message message) = 0;

  // Applies whatever is due. Returns whether anything was.
  virtual bool settle(const AwayRanks& away) = 0;

  // Whether it holds a Push that it has not applied.
  virtual bool is_gathering() const { return false; }

  // Called when a collective is released. Returns the step that all trainers go on from.
  virtual int64_t regroup() = 0;

  // The ranks that others are waiting for.
  virtual std::vector<int> awaited(const AwayRanks& away) const = 0;
};

}  // namespace flotilla
