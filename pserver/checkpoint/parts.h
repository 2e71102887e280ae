// One partition's share of a checkpoint. Values are stored by name, row and virtual shard, so parts
// that any number of servers wrote load on any other number.
#pragma once

#include "flotilla/pserver/checkpoint/files.h"

namespace flotilla {

// A program that only declares the placed variables, serialised.
std::string listing_of(const Placement& placement);

// The checkpoint's folder must exist.
proto::CheckpointPart write_part(const std::filesystem::path& checkpoint,
                                 const Partition& partition);

// Replaces the partition's values. Each partition checks what it takes, so together they check
// every byte. Throws kBadData for damage, which leaves some values replaced, and kConfiguration if
// the checkpoint is of another model.
void load_parts(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                const Partition& partition);

}  // namespace flotilla
