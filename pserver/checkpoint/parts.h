// A checkpoint has one part for each partition, which holds that partition's values.
#pragma once

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/snapshot/partition_snapshot.h"

namespace flotilla {

// Writes the snapshot as the partition's part. Unless `version` is empty, the weights also go into
// a part there. The folders must exist.
proto::CheckpointPart write_part(const std::filesystem::path& checkpoint,
                                 const std::filesystem::path& version, const Partition& partition,
                                 PartitionSnapshot& snapshot);

// Returns the partition with only those variables that the checkpoint has. Only optimizer state may
// be missing from it. Throws kConfiguration if the checkpoint is of another model.
Partition matched_partition(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                            const Partition& partition);

}  // namespace flotilla
