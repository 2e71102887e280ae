#include "flotilla/pserver/snapshot/partition_snapshot.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

PartitionSnapshot::PartitionSnapshot(const Partition& partition, bool is_delta,
                                     std::stop_token stop)
    : stop_(std::move(stop)) {
  for (const auto& [name, placed] : partition.placement) {
    if (placed.var.kind == VarKind::kTable) {
      table_in(partition.scope, name);  // It throws if the scope has no such table.
      tables_[name].live = ScopeAccess::find(partition.scope, name)->table;
      continue;
    }
    for (const ParameterPiece& piece : distinct_pieces(placed)) {
      if (piece.server != partition.index) continue;
      const std::string held = piece_var(placed, piece).name;
      dense_bytes_ += std::ssize(bytes_of(dense_[held] = partition.scope.get(held)));
    }
  }
  for (auto& [name, table] : tables_) {
    table.snapshot = table.live->snapshot(is_delta, TableSnapshot::kLeastCopyLimit);
    table_bytes_ += table.snapshot->whole_bytes();
  }
}

PartitionSnapshot::~PartitionSnapshot() {
  for (const auto& [name, table] : tables_) table.snapshot->release();
}

Tensor PartitionSnapshot::read_dense(const VarDesc& var) {
  expect_no_stop();
  return std::move(dense_.at(var.name));
}

void PartitionSnapshot::read_shards(const VarDesc& table, std::span<const int> shards,
                                    TableContents /*contents*/, const PageConsumer& use) {
  TableSnapshot& snapshot = *tables_.at(table.name).snapshot;
  for (const int shard : shards) {
    expect_no_stop();
    for (const TablePage& page : snapshot.take_shard(shard)) use(page);
  }
}

void PartitionSnapshot::expect_no_stop() const {
  if (stop_.stop_requested()) fail(ErrorCode::kCancelled, "the checkpoint was given up");
}

}  // namespace flotilla
