#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace flotilla {

// Every process of a job must be given the same options. docs/recovery.md explains them.
struct CheckpointOptions {
  std::filesystem::path folder = {};  // All servers must see the same folder.
  double every_seconds = 300;         // With 0, time does not cause checkpoints.
  int64_t every_steps = 0;            // With 0, steps do not.
  int keep = 3;                       // How many of the newest checkpoints are kept.
  double grace_seconds = 60;  // How long a process goes on after `preempt`, for a checkpoint.

  // Outside sync mode: whether the job waits for a lost trainer to be started again. From any
  // position, the program must then make just the steps and collective calls that followed it.
  bool rejoin = false;
};

// Where a trainer is in its loop. Flotilla stores it, and gives it back.
struct Position {
  int64_t epoch = 0;
  int64_t rows = 0;        // The rows of the epoch that this trainer has trained on.
  std::string state = {};  // Any text of your own, up to 1 MiB.
};

struct ResumeOptions {
  // Whatever identifies the data and the settings, up to 1 MiB. Checkpoints that were saved with
  // another text are refused. Every trainer must give the same.
  std::string inputs = {};
  bool afresh = false;  // Whether to delete the checkpoints instead of loading one.
};

}  // namespace flotilla
