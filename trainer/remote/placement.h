// Where each parameter lives.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "flotilla/runtime/desc.h"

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

using Placement = std::map<std::string, PlacedParameter, std::less<>>;

}  // namespace flotilla
