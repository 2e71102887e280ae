#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace flotilla {

// Chooses when to send a request whose answer will be needed after some other work. Sent at once,
// it would be answered with values that go stale while they wait, and that costs a model accuracy.
// So it is sent about one round trip before the work is expected to end.
class ExchangeTimer {
 public:
  using Seconds = std::chrono::duration<double>;

  Seconds delay() const { return std::max(work_ - round_trip_, Seconds(0)); }

  // Says, once for each piece of work, whether to send a request that is optional. One whose round
  // trip outlasts the work would hold up what follows it, so then only a few are sent, to notice if
  // that changes.
  bool allows_optional_request() {
    constexpr int kTrials = 16;
    constexpr int kPeriod = 2048;
    const bool is_trial = pieces_++ % kPeriod < kTrials;
    return is_trial || round_trip_ <= work_;
  }

  // Takes in how long one piece of work and its round trip took.
  void note(Seconds work, Seconds round_trip) {
    // A long pause, as for a checkpoint, says little about the next step.
    work_ += kNewestWeight * (std::min(work, 2 * work_ + round_trip) - work_);
    round_trip_ += kNewestWeight * (round_trip - round_trip_);
  }

 private:
  static constexpr double kNewestWeight = 0.25;

  int64_t pieces_ = 0;
  Seconds work_{0};
  Seconds round_trip_{0};
};

}  // namespace flotilla
