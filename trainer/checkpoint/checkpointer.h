#pragma once

#include <chrono>
#include <map>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/trainer/checkpoint/site.h"
#include "flotilla/trainer/parameters/check_step_op.h"

namespace flotilla {

// Throws if an option is out of range.
void check_checkpoint_options(const CheckpointOptions& options);

// A trainer's part in checkpoints: it keeps the position, and asks for one when it is due.
class Checkpointer {
 public:
  struct Trainer {
    int count;
    bool can_rejoin;
    std::shared_ptr<StepCount> steps;
    std::shared_ptr<Cancellation> cancellation;
    std::map<std::string, std::shared_ptr<Value>> variables;  // Those that it holds itself.
  };

  Checkpointer(CheckpointOptions options, Trainer trainer, std::unique_ptr<CheckpointSite> site);

  std::optional<Position> resume(const ResumeOptions& options);
  void set_position(const Position& position);

  // Every trainer must call it, straight after a barrier.
  void save(const Position& position);

  // Tells the site of the position, unless it knows, or a step has been taken since.
  void send_position();

  // The last trainer to leave saves what is unsaved.
  void leave();

 private:
  using Clock = std::chrono::steady_clock;

  Restored restore(const ResumeOptions& options);
  void restore_variables(const SavedPosition& saved) const;
  void keep(const Position& position);
  std::optional<proto::Pause::Reason> reason_to_pause();
  proto::Unpaused pause(proto::Pause::Reason reason);
  void restart_intervals();

  CheckpointOptions options_;
  Trainer trainer_;
  std::unique_ptr<CheckpointSite> site_;
  Position position_;
  std::optional<int64_t> unsent_at_;  // The step of the position.
  Clock::time_point last_sent_;
  Clock::time_point interval_start_;
  int64_t interval_first_step_ = 0;
  int64_t checkpoints_seen_ = 0;
  std::string last_complaint_;
};

}  // namespace flotilla
