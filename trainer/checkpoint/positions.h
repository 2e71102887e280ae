// Converts a trainer's position to and from its stored form.
#pragma once

#include <span>

#include "flotilla/proto/model.pb.h"
#include "flotilla/pserver/checkpoint/options.h"

namespace flotilla {

proto::TrainerPosition stored_position(const Position& position);
Position position_from(const proto::TrainerPosition& stored);

// Returns what each trainer resumes from if the checkpoint had other trainers: the earliest one's
// epoch, no rows, the state of trainer 0, and all of their positions.
Position position_after(std::span<const proto::TrainerPosition> former);

// Returns whether any of the former trainers had begun the position's epoch, or a later one.
bool has_former_rows(const Position& position);

}  // namespace flotilla
