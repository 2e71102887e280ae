// Where each parameter lives.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/desc.h"
#include "flotilla/runtime/scope.h"

namespace flotilla {

struct BlockDesc;

// A run of a dense parameter's rows, or the virtual shards of a table that one server owns.
struct ParameterPiece {
  bool is_whole() const { return suffix.empty(); }

  std::string suffix = {};  // It is ".block<i>" if a dense parameter is cut, and otherwise empty.
  int server = 0;
  int position = 0;  // The piece's index among all that its server hosts.
  int64_t first_row = 0;
  int64_t rows = 0;
};

// A parameter, or some of the optimizer's state, and the pieces that it is cut into.
struct PlacedParameter {
  VarDesc var;
  std::vector<ParameterPiece> pieces;  // They are in row order. A table's piece i is on server i.
  bool is_replicated = false;          // Whether every piece is a whole copy, as of a step count.
};

using Placement = std::map<std::string, PlacedParameter, std::less<>>;

// Says which server holds each of a table's virtual shards. An eviction group stays on one server.
class ShardMap {
 public:
  ShardMap(const VarDesc& table, int server_count);

  // The number of groups is a power of two.
  int server_of(int shard) const { return (shard & (groups_ - 1)) % server_count_; }

 private:
  int groups_;
  int server_count_;
};

// What one process holds of the placed variables: the pieces of server `index` of `count`, whose
// values are in `scope`. A lone process is server 0 of 1.
struct Partition {
  bool owns_shard(const VarDesc& table, int shard) const;

  Placement placement;
  Scope scope;
  int index = 0;
  int count = 1;
};

// Returns the pieces that make up the whole once, which leaves out the copies of a replicated one.
inline std::span<const ParameterPiece> distinct_pieces(const PlacedParameter& parameter) {
  return std::span(parameter.pieces).first(parameter.is_replicated ? 1 : parameter.pieces.size());
}

// Returns the name and shape under which a server's scope holds a piece of a dense variable.
VarDesc piece_var(const PlacedParameter& parameter, const ParameterPiece& piece);

// These place a variable, or all of a block's persistable variables, in one piece on server 0.
PlacedParameter placed_whole(const VarDesc& var);
Placement whole_placement(const BlockDesc& block);

}  // namespace flotilla
