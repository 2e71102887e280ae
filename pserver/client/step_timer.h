#pragma once

#include <chrono>
#include <optional>
#include <utility>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// Finds how much of each step a slice spends on its own work, such as reading data and computing,
// and not on waiting for the servers and the other slices.
class StepTimer {
 public:
  // Takes each request to the first partition. For a push, it returns the seconds of work since the
  // last one, unless anything but training came between them.
  std::optional<double> note_request(const proto::Envelope& request) {
    const Clock::time_point now = Clock::now();
    if (request.has_read()) {
      // The slice computes while its next rows are read early.
      waiting_since_ = request.read().is_early() ? std::nullopt : std::optional(now);
    } else if (expects_answer(request)) {
      step_begun_.reset();
    }
    if (!request.has_push()) return std::nullopt;
    const std::optional<Clock::time_point> begun = std::exchange(step_begun_, now);
    const Clock::duration waited = std::exchange(waited_, {});
    if (!begun) return std::nullopt;
    return std::chrono::duration<double>(now - *begun - waited).count();
  }

  // Call it for the answers of all partitions.
  void note_answer() {
    if (!waiting_since_) return;
    const Clock::time_point now = Clock::now();
    waited_ += now - std::exchange(*waiting_since_, now);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<Clock::time_point> step_begun_;
  std::optional<Clock::time_point> waiting_since_;
  Clock::duration waited_ = {};
};

}  // namespace flotilla
