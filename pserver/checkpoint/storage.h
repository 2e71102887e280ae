#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/pserver/checkpoint/files.h"

namespace flotilla {

// Why a checkpoint cannot be loaded.
struct CheckpointDamage {
  std::string text;
  int64_t link = 0;  // The checkpoint of its chain that the damage is in.
};

// What the checkpoint protocol does to the disk, for one partition. FolderStorage is the real one,
// and tests of the protocol have one that touches no disk.
class CheckpointStorage {
 public:
  // Says whether a call waits for work that goes on in the background.
  enum class Wait { kNo, kYes };

  virtual ~CheckpointStorage() = default;

  // Takes the folder for this run, and lists its checkpoints. Later calls give the same answer.
  // Only partition 0 does this.
  virtual proto::Candidates claim(const proto::ClaimFolder& request) = 0;

  // Loads a checkpoint, unless that has been tried. Returns what is wrong with it, if anything.
  virtual std::optional<CheckpointDamage> load(const proto::LoadCheckpoint& request) = 0;

  // Returns whether the partition holds an undamaged checkpoint's values, or there was none to
  // load.
  virtual bool is_restored() const = 0;

  // Returns the trainers' positions in the checkpoint that was loaded, by rank.
  virtual const std::vector<SavedPosition>& restored_positions() const = 0;

  // To save, partition 0 begins, every partition writes its part, and partition 0 commits. `begin`
  // gives the order its checkpoint's number, and says whether that is to be a delta.
  virtual void begin(proto::WritePart& order) = 0;

  // Takes a snapshot of the partition, and writes that in the background. It gives up any earlier
  // part that is still being written.
  virtual void start_writing(const proto::WritePart& order) = 0;

  // Returns that part once it is on the disk. If it could not be written, partition 0 throws, and
  // any other returns a part with a `failure`. That is because partition 0 deletes a checkpoint
  // that it gives up, even while others write to it, and it alone knows which is still wanted.
  virtual std::optional<proto::CheckpointPart> written_part(Wait wait) = 0;

  // Commits in the background, once this partition's own part is written. `other_parts` are those
  // of partitions 1 and up.
  virtual void start_commit(std::vector<proto::CheckpointPart> other_parts,
                            std::vector<SavedPosition> positions) = 0;

  // Returns a line for the log once that is done. Throws if it has failed.
  virtual std::optional<std::string> finish_commit(Wait wait) = 0;

  // These give a new replica what the others learnt while they restored, and not their values.
  virtual proto::StorageState state() const { return {}; }
  virtual void restore(const proto::StorageState& /*state*/) {}

  // Says that this replica has become the primary in that view. No earlier one can then commit.
  virtual void become_primary(int64_t /*view*/) {}
};

// The storage of a job that keeps its slices' positions, and saves no checkpoints.
std::unique_ptr<CheckpointStorage> make_empty_storage();

}  // namespace flotilla
