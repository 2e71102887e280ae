#pragma once

#include "flotilla/trainer/data/schema/cell.h"
#include "flotilla/trainer/data/schema/list_items.h"

namespace flotilla {

// Turns a vector that is written as text into the cells that a table would give for it. The text is
// a list such as [0.5, 2], or a sparse vector as Spark prints one, such as (9,[1,4],[0.5,2]). Only
// one thread may use it.
class VectorText {
 public:
  // The cells are valid until the next call. Throws if a sparse vector is malformed.
  const std::vector<Cell>& cells_of(const Cell& cell);

 private:
  ListSplitter parts_;
  ListSplitter indices_;
  ListSplitter values_;
  PackedRow packed_;
  std::vector<Cell> cells_;
};

}  // namespace flotilla
