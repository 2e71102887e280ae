#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/pserver/checkpoint/files.h"

namespace flotilla {

// What the checkpoint protocol does to the disk, for one partition. FolderStorage is the real one,
// and tests of the protocol have one that touches no disk.
class CheckpointStorage {
 public:
  virtual ~CheckpointStorage() = default;

  // Takes the folder for this run, and lists its checkpoints. Later calls give the same answer.
  // Only partition 0 does this.
  virtual proto::Candidates claim(const proto::ClaimFolder& request) = 0;

  // Loads a checkpoint, unless that has been tried. Returns what is wrong with it, if anything.
  virtual std::optional<std::string> load(const proto::LoadCheckpoint& request) = 0;

  // Returns whether the partition holds an undamaged checkpoint's values, or there was none to
  // load.
  virtual bool is_restored() const = 0;

  // Returns the trainers' positions in the checkpoint that was loaded, by rank.
  virtual const std::vector<SavedPosition>& restored_positions() const = 0;

  // To save, partition 0 begins, every partition writes its part, and partition 0 commits. `begin`
  // returns the new checkpoint's number, and `commit` returns a line for the log.
  virtual int64_t begin() = 0;
  virtual proto::CheckpointPart write(int64_t checkpoint) = 0;
  virtual std::string commit(const std::vector<proto::CheckpointPart>& parts,
                             const std::vector<SavedPosition>& positions) = 0;
};

}  // namespace flotilla
