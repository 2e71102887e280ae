#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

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

  // Leave it empty. A job that publishes has each checkpoint leave its weights in this folder.
  std::filesystem::path versions_folder = {};
};

// Some rows of an epoch: those from `first` up to `end`, in the order in which trainer `share` of
// `share_count` reads its rows.
struct RowRange {
  bool operator==(const RowRange&) const = default;

  int share = 0;
  int share_count = 1;
  int64_t first = 0;
  std::optional<int64_t> end = {};  // By default the range runs to the end of the share.
};

// Where a trainer is in its loop. Flotilla stores it, and gives it back.
struct Position {
  int64_t epoch = 0;
  int64_t rows = 0;        // The rows of the epoch that this trainer has trained on.
  std::string state = {};  // Any text of your own, up to 1 MiB.

  // The next two matter only when the number of trainers changes within an epoch, and a Dataset
  // looks after both.

  // If it is set, these are the rows that this trainer has yet to train on in the epoch.
  std::optional<std::vector<RowRange>> ranges = {};
  // If the checkpoint had another number of trainers, `resume` gives all their positions here.
  std::vector<Position> former = {};

  // Whether the job was begun by a release that shuffled rows in another order. A Dataset that is
  // given such a position keeps to that order.
  bool has_early_order = false;
};

struct ResumeOptions {
  // Whatever identifies the data and the settings, up to 1 MiB. Checkpoints that were saved with
  // another text are refused. Every trainer must give the same.
  std::string inputs = {};
  // Whether to load no checkpoint. The folder's old ones go once this run has saved its first.
  bool afresh = false;
  // If the number of trainers has changed within an epoch, only a shared QueueDataset can give the
  // new trainers the rows that are left. This lets any other loop begin that epoch again.
  bool may_repeat_rows = false;
};

}  // namespace flotilla
