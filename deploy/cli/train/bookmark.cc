#include "flotilla/deploy/cli/train/bookmark.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

Bookmark::Bookmark(const std::optional<Position>& position)
    : is_resumed_(position && !position->state.empty()) {
  if (!position || !is_resumed_) return;
  const Json state = Json::parse(position->state);
  finished_epochs = position->epoch;
  rows = position->rows;
  // With another number of trainers, the epoch starts again.
  loss_sum = rows == 0 ? 0 : state.at("loss_sum").get<double>();
  seconds = state.at("seconds");
  notes_ = state.at("notes");
  notes_text_ = notes_.dump();
}

// It is made at every step, so the notes are not written out again.
Position Bookmark::position() const {
  return {
      finished_epochs, rows,
      fmt::format(R"({{"loss_sum":{},"seconds":{},"notes":{}}})", loss_sum, seconds, notes_text_)};
}

void Bookmark::set_note(const char* key, Json value) {
  notes_[key] = std::move(value);
  notes_text_ = notes_.dump();
}

void Bookmark::finish_epoch() {
  ++finished_epochs;
  rows = 0;
  loss_sum = seconds = 0;
  set_note("trained", nullptr);
}

}  // namespace flotilla
