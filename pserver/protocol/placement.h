// Where each parameter lives.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/desc.h"
#include "flotilla/runtime/scope.h"

namespace flotilla {

// A run of a dense parameter's rows, or the virtual shards of a table that one server owns.
struct ParameterPiece {
  std::string suffix = {};  // ".block<i>" if a dense parameter is cut. It ends the piece's name.
  int server = 0;
  int position = 0;  // Among what that server hosts.
  int64_t first_row = 0;
  int64_t rows = 0;
};

// A parameter, or some of the optimizer's state.
struct PlacedParameter {
  VarDesc var;
  std::vector<ParameterPiece> pieces;  // In row order. A table's piece i is on server i.
  bool is_replicated = false;          // Whether every piece is a whole copy, as of a step count.
};

// The pieces that make up the whole once.
inline std::span<const ParameterPiece> distinct_pieces(const PlacedParameter& parameter) {
  return std::span(parameter.pieces).first(parameter.is_replicated ? 1 : parameter.pieces.size());
}

using Placement = std::map<std::string, PlacedParameter, std::less<>>;

// What one process holds of the placed variables: the pieces on server `index` of `count`.
struct Partition {
  Placement placement;
  Scope scope;
  int index = 0;
  int count = 1;
};

}  // namespace flotilla
