#pragma once

#include <chrono>
#include <map>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/parameter_service.h"

namespace flotilla {

// Throws if an option is out of range.
void check_checkpoint_options(const CheckpointOptions& options);

// A trainer's side of the checkpoint protocol. It keeps the trainer's position, asks for a
// checkpoint when one is due, and leads the writing when it is told to. The protocol's states are
// in pserver/checkpoint/state_machine.h.
class Checkpointer {
 public:
  struct Trainer {
    // How old the position may be that the servers have, if the trainer can rejoin from that.
    std::optional<double> seconds_between_reports;
    std::shared_ptr<StepCount> steps;
    std::shared_ptr<Cancellation> cancellation;
    // The variables that the trainer holds itself, which are saved with its position.
    std::map<std::string, std::shared_ptr<Value>> variables;
    bool logs_progress = true;  // Of the slices, which may share a log, only the first does.
  };

  // The service must outlive the checkpointer, and make no collective call once that is gone. If
  // the options have no folder, positions are reported and nothing is saved.
  Checkpointer(CheckpointOptions options, Trainer trainer, ParameterService& service);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;

  // See Fleet for these two.
  std::optional<Position> resume(const ResumeOptions& options);
  void set_position(const Position& position);

  // Begins a checkpoint now, and may wait for its commit. Every trainer must call it, straight
  // after a barrier.
  void save(const Position& position, bool waits);

  // Returns whether `resume` gave the trainer's own last position, in a job that goes on.
  bool has_rejoined() const { return has_rejoined_; }

  // Returns whether this trainer, or a server when it last answered, has been pre-empted.
  bool is_preempted() const;

  // Call it before the trainer stops. The last trainer to leave saves what is unsaved.
  void leave();

 private:
  using Clock = std::chrono::steady_clock;

  bool saves() const { return !options_.folder.empty(); }
  Restored restore(const ResumeOptions& options);
  void restore_variables(const SavedPosition& saved) const;
  void remember(const Position& position);
  void report_position();
  std::optional<proto::Pause::Reason> reason_to_pause();
  proto::PauseResult pause(proto::Pause::Reason reason);
  void follow(const proto::CheckpointStatus& status);
  void restart_intervals();

  CheckpointOptions options_;
  Trainer trainer_;
  CheckpointChannel& channel_;

  Position position_;
  std::optional<int64_t> unreported_step_;  // The step of `position_`, until that is reported.
  Clock::time_point last_report_;

  // After a change in the number of trainers, the epoch whose remaining rows must be shared out.
  struct Handover {
    int64_t epoch;
    size_t former_trainers;
  };
  std::optional<Handover> handover_;
  bool has_reported_ = false;
  bool has_rejoined_ = false;

  // The intervals between checkpoints count from these, and restart when any trainer causes one.
  Clock::time_point interval_start_;
  int64_t interval_first_step_ = 0;
  int64_t begun_seen_ = 0;
  int64_t last_saved_seen_ = 0;

  std::string last_warning_;
};

}  // namespace flotilla
