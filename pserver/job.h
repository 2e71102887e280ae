#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "flotilla/pserver/mode.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/value.h"

namespace flotilla {

// What every process of a job agrees on.
struct Job {
  std::string id = {};
  int trainer_count = 1;
  std::vector<std::string> server_endpoints = {};
  uint64_t fingerprint = 0;      // Of the programs.
  double timeout_seconds = 120;  // How long a peer may be absent or silent.

  Mode mode = Mode::kSync;
  int64_t staleness = 0;

  bool is_loaded = false;  // The servers started from saved values. Trainers learn it as they join.

  int server_count() const { return static_cast<int>(server_endpoints.size()); }

  std::string server_name(int index) const {
    return fmt::format("server {} at {}", index, printable(server_endpoints.at(index)));
  }
};

// Such as "trainer 1" or "trainers 1, 2".
inline std::string trainer_names(const std::vector<int>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return fmt::format("trainer{} {}", ranks.size() == 1 ? "" : "s", join(numbers));
}

// Lets any thread end another's wait for its peers.
class Cancellation : public Resource {
 public:
  static constexpr const char* kScopeName = "@CANCELLATION@";

  void request() { requested_ = true; }

  void check() const {
    if (requested_) fail(ErrorCode::kCancelled, "the job was cancelled");
  }

 private:
  std::atomic<bool> requested_ = false;
};

}  // namespace flotilla
