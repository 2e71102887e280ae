#include "flotilla/trainer/checkpoint/positions.h"

#include <algorithm>

namespace flotilla {

namespace {

// A trainer that never set a position has an empty one, in any release.
bool has_early_order(const proto::TrainerPosition& stored) {
  return !stored.has_current_order() &&
         (stored.epoch() != 0 || stored.rows() != 0 || !stored.state().empty());
}

}  // namespace

proto::TrainerPosition stored_position(const Position& position) {
  proto::TrainerPosition stored;
  stored.set_epoch(position.epoch);
  stored.set_rows(position.rows);
  stored.set_state(position.state);
  stored.set_has_current_order(!position.has_early_order);
  if (!position.ranges) return stored;
  proto::TrainerPosition::RowRanges& ranges = *stored.mutable_ranges();
  for (const RowRange& range : *position.ranges) {
    proto::TrainerPosition::RowRange& added = *ranges.add_list();
    added.set_share(range.share);
    added.set_share_count(range.share_count);
    added.set_first(range.first);
    if (range.end) added.set_end(*range.end);
  }
  return stored;
}

Position position_from(const proto::TrainerPosition& stored) {
  Position position{stored.epoch(), stored.rows(), stored.state()};
  position.has_early_order = has_early_order(stored);
  if (!stored.has_ranges()) return position;
  std::vector<RowRange>& ranges = position.ranges.emplace();
  for (const proto::TrainerPosition::RowRange& range : stored.ranges().list()) {
    ranges.push_back({range.share(), range.share_count(), range.first(),
                      range.has_end() ? std::optional(range.end()) : std::nullopt});
  }
  return position;
}

Position position_after(std::span<const proto::TrainerPosition> former) {
  Position position{former.front().epoch(), 0, former.front().state()};
  position.has_early_order = std::ranges::any_of(former, has_early_order);
  for (const proto::TrainerPosition& stored : former) {
    position.epoch = std::min(position.epoch, stored.epoch());
    position.former.push_back(position_from(stored));
  }
  return position;
}

bool has_former_rows(const Position& position) {
  return std::ranges::any_of(position.former, [&](const Position& former) {
    return former.epoch != position.epoch || former.rows != 0;
  });
}

}  // namespace flotilla
