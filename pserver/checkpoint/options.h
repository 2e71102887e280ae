#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace flotilla {

// Every process of a job must have the same. docs/recovery.md explains them.
struct CheckpointOptions {
  std::filesystem::path folder = {};  // All servers must see the same one.
  double every_seconds = 300;         // 0 turns either of these two off.
  int64_t every_steps = 0;
  int keep = 3;
  double grace_seconds = 60;  // How long a process goes on after `preempt`, for a checkpoint.

  // Outside sync mode: whether the job waits for a lost trainer to be started again. From any
  // position, the program must then make just the steps and collective calls that followed it.
  bool rejoin = false;
};

// Where a trainer is in its loop. Flotilla stores it, and gives it back.
struct Position {
  int64_t epoch = 0;
  int64_t rows = 0;        // Of the epoch, that this trainer has trained on.
  std::string state = {};  // Anything else, up to 1 MiB.
};

struct ResumeOptions {
  // Whatever identifies the data and the settings, up to 1 MiB. Checkpoints that were saved with
  // another text are refused. Every trainer must give the same.
  std::string inputs = {};
  bool afresh = false;  // Deletes the checkpoints instead.
};

}  // namespace flotilla
