// A checkpoint has one part for each partition, which holds that partition's values.
#pragma once

#include "flotilla/pserver/checkpoint/files.h"

namespace flotilla {

// Writes the partition's part into the checkpoint's folder, which must exist.
proto::CheckpointPart write_part(const std::filesystem::path& checkpoint,
                                 const Partition& partition);

// Replaces the partition's values with its share of all parts. Each partition checks what it takes,
// so together they check every byte. Throws kBadData for damage, which leaves some values replaced,
// and kConfiguration if the checkpoint is of another model.
void load_parts(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                const Partition& partition);

}  // namespace flotilla
