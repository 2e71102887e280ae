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

  // Moves on to the start of the next epoch.
  void finish_epoch();

  bool is_resumed = false;  // Whether this run started from an earlier run's state.
  int64_t finished_epochs = 0;
  int64_t rows = 0;  // The rows that this trainer has trained on in the epoch under way.
  proto::ResumeState state;
};

}  // namespace flotilla::job
