#include "flotilla/pserver/checkpoint/parts.h"

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {
namespace {

// Returns those of the partition's variables that the checkpoint has. Only optimizer state may be
// missing from it.
Placement matched_variables(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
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
  return matched;
}

}  // namespace

proto::CheckpointPart write_part(const std::filesystem::path& checkpoint,
                                 const Partition& partition) {
  RecordWriter writer(part_path(checkpoint, partition.index), PendingFile::Folders::kMustExist);
  ScopeValues values(partition.scope);
  write_values({.placement = partition.placement,
                .contents = TableContents::kTrainingState,
                .index = partition.index,
                .count = partition.count,
                .splits_dense_values = true},
               values, writer);
  return writer.commit();
}

void load_parts(const std::filesystem::path& checkpoint, const proto::Checkpoint& head,
                const Partition& partition) try {
  ValueLoader loader({matched_variables(checkpoint, head, partition), partition.scope,
                      partition.index, partition.count});
  for (int index = 0; index < head.parts_size(); ++index) {
    RecordReader reader = open_checkpoint_file(part_path(checkpoint, index));
    loader.load(reader);
    reader.expect_to_be(head.parts(index));
  }
  loader.expect_complete();
} catch (const Error& error) {
  // A stored value of the wrong type or shape is damage too.
  if (error.code() != ErrorCode::kInvalidArgument) throw;
  throw Error(ErrorCode::kBadData, error.what());
}

}  // namespace flotilla
