#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/pserver/mode.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {

// What every process of a job agrees on.
struct Job {
  std::string id = {};
  int trainer_count = 1;
  std::vector<std::string> server_endpoints = {};
  uint64_t fingerprint = 0;      // A hash of the programs.
  double timeout_seconds = 120;  // How long a peer may be absent or silent.

  Mode mode = Mode::kSync;
  int64_t staleness = 0;

  bool is_loaded = false;  // Whether the servers started from saved values, as Welcome tells.
  bool keeps_checkpoints = false;
  uint64_t checkpoint_folder = 0;  // A hash of its absolute path.
  bool allows_rejoining = false;
  std::vector<std::string> trainer_endpoints = {};  // They may be unknown. Only messages use them.

  void set_checkpoints(const std::optional<CheckpointOptions>& options) {
    keeps_checkpoints = options.has_value();
    if (options) checkpoint_folder = hash_text(normal_absolute_path(options->folder));
    allows_rejoining = options && options->rejoin && mode != Mode::kSync;
  }

  int server_count() const { return static_cast<int>(server_endpoints.size()); }

  std::string server_name(int index) const {
    return fmt::format("server {} at {}", index, printable(server_endpoints.at(index)));
  }
};

}  // namespace flotilla
