#pragma once

#include <algorithm>
#include <chrono>

namespace flotilla {

// A long wait writes a line to the log this often.
inline constexpr double kSecondsBetweenNotices = 10;

// A stopwatch for timeouts, which counts only the time in which it is read often. So a process that
// was suspended, as when a laptop sleeps, does not blame its peers for the gap. Use it from one
// thread at a time.
class AwakeClock {
 public:
  // Returns the time since the clock was made. A gap between two calls counts for at most
  // kLongestGap seconds.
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
