#pragma once

#include <algorithm>
#include <chrono>

namespace flotilla {

// How often a long wait is logged.
inline constexpr double kSecondsBetweenNotices = 10;

// Counts only the time in which it is read often. A process that was suspended, as when a laptop
// sleeps, then does not blame its peers for the gap.
class AwakeClock {
 public:
  double seconds() {
    const auto now = std::chrono::steady_clock::now();
    elapsed_ += std::min(std::chrono::duration<double>(now - last_read_).count(), kLongestGap);
    last_read_ = now;
    return elapsed_;
  }

 private:
  static constexpr double kLongestGap = 0.5;

  std::chrono::steady_clock::time_point last_read_ = std::chrono::steady_clock::now();
  double elapsed_ = 0;
};

}  // namespace flotilla
