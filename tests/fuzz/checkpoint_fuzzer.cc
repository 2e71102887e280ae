// The reader of checkpoints. An input is the manifest and the parts, each behind a separator.
#include "flotilla/pserver/checkpoint/parts.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/tests/fuzz/harness.h"

namespace flotilla::fuzz {
namespace {

constexpr std::string_view kSeparator = "<file>";
constexpr const char* kStored =
    FLOTILLA_STORED "/version-1/unfinished/checkpoints/checkpoint-000001";

std::vector<std::filesystem::path> files_in(const std::filesystem::path& checkpoint) {
  return {checkpoint / kManifestFile, part_path(checkpoint, 0), part_path(checkpoint, 1)};
}

// Server 1 of 2, which has the last row of each dense variable.
Partition make_partition() {
  const Program listing = Program::parse(read_checkpoint_manifest(kStored).head.program());
  Partition partition{whole_placement(global_block_of(listing)), Scope(), 1, 2};
  for (auto& [name, placed] : partition.placement) {
    Shape shape = placed.var.shape;
    if (placed.var.kind == VarKind::kTable) {
      auto& table = ScopeAccess::local(partition.scope, name)->table;
      table = std::make_unique<SparseTable>(placed.var.dtype, shape[1]);
      table->add_state("moment1", 0);
      continue;
    }
    placed.pieces = {{".block1", 1, 0, std::exchange(shape[0], 1) - 1, 1}};
    partition.scope.set(name + ".block1", Tensor(placed.var.dtype, shape));
  }
  return partition;
}

}  // namespace

std::vector<std::string> seeds() {
  std::string input;
  for (const std::filesystem::path& file : files_in(kStored))
    input.append(read_whole(file)).append(kSeparator);
  return {input};
}

void try_input(std::string_view input) {
  static Partition partition = make_partition();
  for (const std::filesystem::path& file : files_in(scratch())) {
    const std::string_view bytes = input.substr(0, input.find(kSeparator));
    write_whole(file, bytes);
    input.remove_prefix(std::min(input.size(), bytes.size() + kSeparator.size()));
  }
  const CheckpointManifest manifest = read_checkpoint_manifest(scratch());
  load_link(scratch(), manifest.chain(1).back(), !manifest.head.earlier().empty(),
            matched_partition(scratch(), manifest.head, partition));
}

}  // namespace flotilla::fuzz
