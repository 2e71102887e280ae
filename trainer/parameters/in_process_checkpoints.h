#pragma once

#include "flotilla/pserver/checkpoint/coordinator.h"
#include "flotilla/pserver/checkpoint/folder_storage.h"
#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/checkpoint_channel.h"

namespace flotilla {

// A lone process runs the same CheckpointCoordinator as a server does, and calls it directly.
class InProcessCheckpoints final : public CheckpointChannel {
 public:
  InProcessCheckpoints(const CheckpointOptions& options, Partition values,
                       std::shared_ptr<const StepCount> steps);

  proto::Candidates claim(const proto::ClaimFolder& request) override;
  Restored load(const proto::LoadCheckpoint& request) override;
  bool is_between_pushes() const override { return true; }
  void report_position(SavedPosition position) override;
  proto::PauseResult pause(proto::Pause::Reason reason) override;
  proto::Commit write_parts(const proto::WritePart& order) override;
  proto::PauseResult commit(const proto::Commit& parts) override;
  proto::CheckpointStatus status() override;

  void note_shrink();

 private:
  // Returns what a server would have counted. Each step stands for a push, and each shrink for a
  // collective.
  RequestCounts& updated_counts();

  template <typename Action>
  auto abandoning_on_error(Action action);

  std::shared_ptr<const StepCount> steps_;
  std::vector<RequestCounts> counts_;  // It has one entry.
  FolderStorage storage_;
  proto::PauseResult last_answer_;
  CheckpointCoordinator coordinator_;
  int64_t reports_ = 0;
};

}  // namespace flotilla
