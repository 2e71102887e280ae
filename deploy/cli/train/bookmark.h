#pragma once

#include "flotilla/deploy/cli/results.h"
#include "flotilla/pserver/checkpoint/options.h"

namespace flotilla {

// All that a trainer of `train` needs to go on from a checkpoint. docs/formats.md describes it.
class Bookmark {
 public:
  explicit Bookmark(const std::optional<Position>& position);

  Position position() const;

  // Whether the job has come past its start.
  bool is_resumed() const { return is_resumed_; }

  // What changes only between passes. A missing one is null.
  Json note(const char* key) const { return notes_.value(key, Json()); }
  void set_note(const char* key, Json value);

  void finish_epoch();

  int64_t finished_epochs = 0;
  int64_t rows = 0;  // These three are this trainer's, in the epoch under way.
  double loss_sum = 0;
  double seconds = 0;

 private:
  bool is_resumed_;
  Json notes_ = Json::object();
  std::string notes_text_ = "{}";
};

}  // namespace flotilla
