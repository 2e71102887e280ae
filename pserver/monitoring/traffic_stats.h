#pragma once

#include <array>
#include <optional>
#include <vector>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// Counts what passes between one server and its trainers. Times are in seconds since its start.
class TrafficStats {
 public:
  explicit TrafficStats(int trainer_count) : trainers_(trainer_count) {}

  void note_request(int rank, const Message& request, double now);
  void note_answer(int rank, const Message& answer, double now);
  void note_loss(int rank, double now, double seconds_silent);
  void note_update() { ++updates_; }
  void note_checkpoint(double now);

  // Returns the figures so far. Of a trainer's state it knows only whether it is working or
  // waiting, and when a lost one was last heard.
  proto::ServerStatus status(double now) const;

 private:
  // A step that a trainer read for, and how many updates the server had made by then.
  struct StepRead {
    int64_t step = -1;
    int64_t updates = 0;
  };
  struct Trainer {
    proto::TrainerStatus sums;
    std::optional<double> waiting_since;
    std::optional<double> last_step;
    std::optional<double> lost_at;
    int64_t step_to_read = 0;
    // The latest comes first. Two are kept, since a Push may follow the next step's Read.
    std::array<StepRead, 2> recent_reads;
  };

  std::vector<Trainer> trainers_;
  int64_t updates_ = 0;
  int64_t checkpoints_ = 0;
  double last_checkpoint_ = 0;
};

}  // namespace flotilla
