#pragma once

#include "flotilla/proto/rpc.pb.h"
#include "flotilla/pserver/checkpoint/attempt.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/checkpoint/options.h"

namespace flotilla {

// What one server, or a lone process, does to the checkpoint folder. The partition of index 0 is
// the coordinator. docs/recovery.md gives the order of these calls.
class CheckpointStore {
 public:
  CheckpointStore(CheckpointOptions options, Partition partition);
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;
  ~CheckpointStore();

  // For the coordinator. The first call claims the folder, and later ones give the same answer.
  proto::Candidates claim(const proto::Claim& request);

  // Loads the checkpoint, unless that has been tried. Returns what is wrong with it, if anything.
  std::optional<std::string> load(const proto::Load& request);
  bool is_ready() const { return !damages_.empty() && !damages_.begin()->second; }

  // In the checkpoint that was loaded. If that had another number of trainers, all start the
  // earliest one's epoch again, with the state of trainer 0.
  std::optional<SavedPosition> position_of(int rank, int trainer_count) const;

  int saved_trainer_count() const { return static_cast<int>(positions_.size()); }

  // Saving: the coordinator begins, every partition writes, and the coordinator commits.
  void begin();
  proto::CheckpointPart write();
  std::string commit(std::vector<proto::CheckpointPart> parts, std::vector<SavedPosition> trainers);

  // Throws if a newer run has claimed the folder.
  void expect_current() const;

 private:
  template <typename Action>
  auto saving(Action action) const;
  const Attempt& attempt() const;
  void remove_old_checkpoints() const;

  CheckpointOptions options_;
  Partition partition_;
  std::optional<Attempt> attempt_;
  proto::Candidates candidates_;
  std::string inputs_;
  // Of each that was tried. The lowest number was last, and 0 stands for an empty folder.
  std::map<int64_t, std::optional<std::string>> damages_;
  std::vector<SavedPosition> positions_;

  int64_t next_number_ = 1;
};

}  // namespace flotilla
