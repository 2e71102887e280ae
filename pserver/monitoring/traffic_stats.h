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

  // It knows only whether a trainer is working or waiting, and when one that is lost was heard.
  proto::ServerStatus status(double now) const;

 private:
  struct Reading {
    int64_t step = -1;
    int64_t updates = 0;
  };
  struct Trainer {
    proto::TrainerStatus sums;
    std::optional<double> waiting_since;
    std::optional<double> last_step;
    std::optional<double> lost_at;
    int64_t step_to_read = 0;
    std::array<Reading, 2>
        readings;  // The latest first. A Push may come after the next step's Read.
  };

  std::vector<Trainer> trainers_;
  int64_t updates_ = 0;
  int64_t checkpoints_ = 0;
  double last_checkpoint_ = 0;
};

}  // namespace flotilla
