#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/pserver/checkpoint/storage.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// What came of loading one checkpoint.
struct Restored {
  // Reads a LoadResult message.
  static Restored from(const Message& answer);

  std::optional<CheckpointDamage> damage = {};  // If it is set, the other members are not.
  std::optional<SavedPosition> position = {};
  // The positions of all the checkpoint's trainers, if it had another number of them.
  std::vector<proto::TrainerPosition> former = {};
  bool is_rejoining = false;  // The position is the trainer's own last one, in a job that goes on.
};

// The part of a ParameterService that takes snapshots. It carries one trainer's requests to the
// CheckpointCoordinator of each partition. proto/rpc.proto explains them.
class CheckpointChannel {
 public:
  virtual ~CheckpointChannel() = default;

  virtual proto::Candidates claim(const proto::ClaimFolder& request) = 0;

  // Loads the checkpoint in every partition.
  virtual Restored load(const proto::LoadCheckpoint& request) = 0;

  // Returns whether the update mode is keeping back no step's gradients. Only then does a position
  // match the parameters.
  virtual bool is_between_pushes() const = 0;

  virtual void report_position(SavedPosition position) = 0;
  virtual proto::PauseResult pause(proto::Pause::Reason reason) = 0;

  // A leader calls these two in turn. The first returns every partition's part.
  virtual proto::Commit write_parts(const proto::WritePart& order) = 0;
  virtual proto::PauseResult commit(const proto::Commit& parts) = 0;

  // Returns the latest status that has been heard. It throws if this process has failed to write a
  // checkpoint in the background.
  virtual proto::CheckpointStatus status() = 0;
};

// Makes a PositionReport message, whose counters the caller then fills in.
Message position_report_message(SavedPosition position, int64_t number);

}  // namespace flotilla
