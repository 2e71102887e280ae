// What the library tells a Profiler. Without one, it costs the test of a flag.
#pragma once

#include <atomic>
#include <string_view>

namespace flotilla {

inline std::atomic<bool> is_profiling = false;

// The time until it is destroyed, less that of the spans within it, counts towards `name`. That is
// an op's type or else in brackets, and must outlive it.
class ProfiledSpan {
 public:
  struct Time {
    double wall = 0;  // In seconds.
    double cpu = 0;
  };

  explicit ProfiledSpan(std::string_view name) {
    if (is_profiling.load(std::memory_order_relaxed)) begin(name);
  }
  ProfiledSpan(const ProfiledSpan&) = delete;
  ProfiledSpan& operator=(const ProfiledSpan&) = delete;
  ~ProfiledSpan() {
    if (!name_.empty()) end();
  }

 private:
  void begin(std::string_view name);
  void end();

  std::string_view name_;
  Time start_;
  Time within_;
  ProfiledSpan* outer_ = nullptr;
};

void count_profiled_step();

}  // namespace flotilla
