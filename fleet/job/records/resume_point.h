#pragma once

#include <optional>

#include "flotilla/proto/job.pb.h"
#include "flotilla/pserver/checkpoint/options.h"

namespace flotilla::job {

// Everything that a trainer needs to go on from a checkpoint, besides the parameters.
struct ResumePoint {
  // Reads the position that Fleet::resume returned. Throws kBadData if its state is unreadable.
  explicit ResumePoint(const std::optional<Position>& saved = std::nullopt);

  Position position() const;

  // Returns the finished epochs, and any that is under way.
  int64_t begun_epochs() const { return finished_epochs + (is_within_epoch() ? 1 : 0); }
  bool is_within_epoch() const { return rows != 0 || ranges || state.has_trained(); }

  // Adds up the losses of the former trainers that this one succeeds, if their number has changed.
  void take_over(const Position& saved, int rank, int trainer_count);

  // Takes a dataset's place within the epoch under way.
  void move_to(Position reached);

  // Moves on to the start of the next epoch.
  void finish_epoch();

  bool is_resumed = false;  // Whether this run started from an earlier run's state.
  int64_t finished_epochs = 0;
  int64_t rows = 0;  // The rows that this trainer has trained on in the epoch under way.
  std::optional<std::vector<RowRange>> ranges;  // Position explains these two.
  bool has_early_order = false;
  proto::ResumeState state;
};

}  // namespace flotilla::job
