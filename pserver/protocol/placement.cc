#include "flotilla/pserver/protocol/placement.h"

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

bool Partition::owns_shard(int shard) const { return server_of_shard(shard, count) == index; }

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
