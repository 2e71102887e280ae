#pragma once

#include <memory>
#include <string>

namespace flotilla {

// Records where the time of this process goes, on all its threads, for as long as it lives: each
// op, reading, and waiting for peers. Making a second one meanwhile throws.
class Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // A table of the time that a step takes in each part, so far. A step is a run of an executor on
  // a batch, or on a server an update.
  std::string summary() const;

  // The first 200,000 spans in Chrome's trace format, which Perfetto also opens.
  std::string trace() const;

  struct Records;

 private:
  std::unique_ptr<Records> records_;
};

}  // namespace flotilla
