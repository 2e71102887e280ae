#include "flotilla/runtime/profiler.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/base/profiled_span.h"

namespace flotilla {
namespace {

using Time = ProfiledSpan::Time;

constexpr size_t kMostTracedSpans = 200'000;

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

// The wall clock is shared by the whole machine, so the traces of its processes line up.
Time time_on(clockid_t cpu_clock) { return {seconds_on(CLOCK_MONOTONIC), seconds_on(cpu_clock)}; }

Time operator-(Time a, Time b) { return {a.wall - b.wall, a.cpu - b.cpu}; }
void operator+=(Time& a, Time b) { a = {a.wall + b.wall, a.cpu + b.cpu}; }

Mutex records_mutex;
Profiler::Records* active_records ABSL_GUARDED_BY(records_mutex) = nullptr;
thread_local ProfiledSpan* innermost_span = nullptr;

}  // namespace

struct Profiler::Records {
  struct Total {
    Time time;
    int64_t calls = 0;
  };
  struct TracedSpan {
    const std::string* name;  // It points to a key of `totals`.
    int thread;
    double start;
    double seconds;
  };

  Time start = time_on(CLOCK_PROCESS_CPUTIME_ID);
  int64_t steps ABSL_GUARDED_BY(records_mutex) = 0;
  std::map<std::string, Total, std::less<>> totals ABSL_GUARDED_BY(records_mutex);
  std::vector<TracedSpan> spans ABSL_GUARDED_BY(records_mutex);
};

Profiler::Profiler() : records_(std::make_unique<Records>()) {
  const MutexLock lock(records_mutex);
  if (active_records != nullptr)
    fail(ErrorCode::kFailedPrecondition, "this process has a Profiler already");
  active_records = records_.get();
  is_profiling = true;
}

Profiler::~Profiler() {
  const MutexLock lock(records_mutex);
  active_records = nullptr;
  is_profiling = false;
}

std::string Profiler::summary() const {
  const MutexLock lock(records_mutex);
  const Time whole = time_on(CLOCK_PROCESS_CPUTIME_ID) - records_->start;
  const auto steps = static_cast<double>(std::max<int64_t>(records_->steps, 1));
  std::vector<std::pair<std::string, Records::Total>> rows(records_->totals.begin(),
                                                           records_->totals.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.time.wall; });
  std::string text = fmt::format(
      "{} steps in {:.2f} s. For each step, added over the threads:\n{:>10}{:>10}{:>8}\n",
      records_->steps, whole.wall, "wall ms", "CPU ms", "calls");
  const auto add_row = [&](Time time, const std::string& calls, std::string_view name) {
    text += fmt::format("{:>10.3f}{:>10.3f}{:>8}  {}\n", time.wall * 1e3 / steps,
                        time.cpu * 1e3 / steps, calls, printable(name));
  };
  for (const auto& [name, total] : rows)
    add_row(total.time, fmt::format("{:.1f}", static_cast<double>(total.calls) / steps), name);
  add_row(whole, "", "(the whole process)");
  return text;
}

std::string Profiler::trace() const {
  const MutexLock lock(records_mutex);
  std::map<const std::string*, std::string> quoted;
  for (const auto& [name, total] : records_->totals)
    quoted[&name] =
        nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::string text = R"({"traceEvents":[)";
  const char* separator = "\n";
  const pid_t process = getpid();
  for (const Records::TracedSpan& span : records_->spans) {
    text += fmt::format(R"({}{{"name":{},"ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                        std::exchange(separator, ",\n"), quoted[span.name], process, span.thread,
                        span.start * 1e6, span.seconds * 1e6);
  }
  return text + "\n]}\n";
}

void ProfiledSpan::begin(std::string_view name) {
  name_ = name;
  outer_ = std::exchange(innermost_span, this);
  start_ = time_on(CLOCK_THREAD_CPUTIME_ID);
}

void ProfiledSpan::end() {
  thread_local const int thread = gettid();
  const Time time = time_on(CLOCK_THREAD_CPUTIME_ID) - start_;
  innermost_span = outer_;
  if (outer_ != nullptr) outer_->nested_ += time;
  const MutexLock lock(records_mutex);
  if (active_records == nullptr) return;
  auto& [name, total] = *active_records->totals.try_emplace(std::string(name_)).first;
  total.time += time - nested_;
  ++total.calls;
  if (active_records->spans.size() < kMostTracedSpans)
    active_records->spans.push_back({&name, thread, start_.wall, time.wall});
}

void count_profiled_step() {
  if (!is_profiling.load(std::memory_order_relaxed)) return;
  const MutexLock lock(records_mutex);
  if (active_records != nullptr) ++active_records->steps;
}

}  // namespace flotilla
