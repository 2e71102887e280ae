#include "flotilla/pserver/checkpoint/parts.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

proto::CheckpointPart write_part(const std::filesystem::path& checkpoint,
                                 const std::filesystem::path& version, const Partition& partition,
                                 PartitionSnapshot& snapshot) {
  constexpr PendingFile::Folders kMustExist = PendingFile::Folders::kMustExist;
  RecordWriter writer(part_path(checkpoint, partition.index), kMustExist,
                      BufferedFile::Cache::kBypass);
  std::optional<RecordWriter> weights;
  if (!version.empty()) weights.emplace(part_path(version, partition.index), kMustExist);
  write_values({.placement = partition.placement,
                .contents = TableContents::kTrainingState,
                .index = partition.index,
                .count = partition.count,
                .splits_dense_values = true},
               snapshot, writer, weights ? &*weights : nullptr);
  proto::CheckpointPart part = writer.commit();
  part.set_whole_bytes(snapshot.whole_bytes());
  part.set_dense_bytes(snapshot.dense_bytes());
  if (weights) *part.mutable_weights() = weights->commit();
  return part;
}

Partition matched_partition(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                            const Partition& partition) {
  const Program listing = Program::parse(head.program());
  const auto& saved = global_block_of(listing).vars;
  Placement matched;
  Names missing;
  for (const auto& [name, placed] : partition.placement) {
    const auto found = saved.find(name);
    if (found == saved.end() && !placed.var.is_parameter) {
      missing.push_back(quote(name));
    } else if (found == saved.end() || describe(found->second) != describe(placed.var)) {
      fail(ErrorCode::kConfiguration,
           "{} is of another model: {} is {} there, and {} here; use another folder",
           quote(checkpoint.native()), quote(name),
           found == saved.end() ? "missing" : describe(found->second), describe(placed.var));
    } else {
      matched.emplace(name, placed);
    }
  }
  if (!missing.empty())
    log(LogLevel::kWarning, "{} lacks this optimizer state, which starts afresh: {}",
        quote(checkpoint.native()), join(missing));
  return {std::move(matched), partition.scope, partition.index, partition.count};
}

}  // namespace flotilla
