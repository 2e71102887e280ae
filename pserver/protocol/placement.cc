#include "flotilla/pserver/protocol/placement.h"

#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

ShardMap::ShardMap(const VarDesc& table, int server_count)
    : groups_(eviction_group_count(attr<int64_t>({.attrs = table.attrs}, "max_rows", 0))),
      server_count_(server_count) {}

bool Partition::owns_shard(const VarDesc& table, int shard) const {
  return ShardMap(table, count).server_of(shard) == index;
}

VarDesc piece_var(const PlacedParameter& parameter, const ParameterPiece& piece) {
  VarDesc var = parameter.var;
  var.name += piece.suffix;
  if (!piece.is_whole()) var.shape[0] = piece.rows;
  return var;
}

PlacedParameter placed_whole(const VarDesc& var) { return {var, {ParameterPiece()}}; }

Placement whole_placement(const BlockDesc& block) {
  Placement placement;
  for (const auto& [name, var] : block.vars) {
    if (var.persistable) placement[name] = placed_whole(var);
  }
  return placement;
}

}  // namespace flotilla
