// How the library reports its time to a Profiler. Without one, each report only tests a flag.
#pragma once

#include <atomic>
#include <string_view>

namespace flotilla {

// Whether the process has a Profiler.
inline std::atomic<bool> is_profiling = false;

// Times the scope that it lives in, on one thread. Its time, less that of the spans nested in it,
// counts towards `name`. The name is an op's type or else a phrase in brackets, and must outlive
// the span.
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
  Time nested_;  // The total of the spans directly inside this one.
  ProfiledSpan* outer_ = nullptr;
};

// Counts one step. The Profiler's summary divides its times by their number.
void count_profiled_step();

}  // namespace flotilla
