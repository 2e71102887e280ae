#pragma once

#include <memory>
#include <string>

namespace flotilla {

// Records where the time of this process goes, on all its threads, for as long as it lives. It
// times each op, the reading of data, and the waits for other processes.
//
// A process has at most one Profiler at a time: making a second throws. Any thread may call it.
class Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // Returns a table of the time that a step has taken in each part, on average so far. A step is a
  // run of an executor on a batch, or on a server an update.
  std::string summary() const;

  // Returns the first 200,000 timed spans in Chrome's trace format, which Perfetto also opens.
  std::string trace() const;

  struct Records;

 private:
  std::unique_ptr<Records> records_;
};

}  // namespace flotilla
