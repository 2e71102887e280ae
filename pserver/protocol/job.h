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
  int trainer_count = 1;  // In a job with slices, each slice counts as a trainer.
  std::vector<std::string> server_endpoints = {};
  uint64_t fingerprint = 0;      // A hash of the programs.
  double timeout_seconds = 120;  // How long a peer may be absent or silent.

  Mode mode = Mode::kSync;
  int64_t staleness = 0;

  // Whether a slice goes on from its last position when its trainer is lost.
  bool has_slices = false;
  int first_trainers = 1;  // How many trainer processes such a job waits for before it begins.
  int replicas = 1;
  double failover_seconds = 3;  // How long a member may be silent before the job does without it.

  bool is_loaded = false;  // Whether the servers started from saved values, as Welcome tells.
  bool keeps_checkpoints = false;
  uint64_t checkpoint_folder = 0;  // A hash of its absolute path.
  bool allows_rejoining = false;
  std::vector<std::string> trainer_endpoints = {};  // They may be unknown. Only messages use them.

  void set_checkpoints(const std::optional<CheckpointOptions>& options) {
    keeps_checkpoints = options.has_value();
    if (options) checkpoint_folder = hash_text(normal_absolute_path(options->folder));
    allows_rejoining = has_slices || (options && options->rejoin && mode != Mode::kSync);
  }

  // Returns whether the job's processes keep views of who is in it. See pserver/membership/.
  // That depends on `set_checkpoints`.
  bool has_views() const { return allows_rejoining || replicas > 1; }

  int server_count() const { return static_cast<int>(server_endpoints.size()); }

  std::string server_name(int index) const {
    return fmt::format("server {} at {}", index, printable(server_endpoints.at(index)));
  }
};

}  // namespace flotilla
