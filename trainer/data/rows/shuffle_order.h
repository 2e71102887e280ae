// Decides which rows a trainer gets, and in what order it reads them into its shuffle buffer. That
// depends on the numbers of rows and trainers and on the seed, and on nothing else.
#pragma once

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/base/share.h"
#include "flotilla/trainer/data/rows/row_index.h"

namespace flotilla {

// Shuffles alike everywhere, whereas the order of std::shuffle differs between standard libraries.
template <typename T>
void shuffle(std::vector<T>& items, const Random& random) {
  for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random.bits(i) % i]);
}

// A lane is some runs that are read one after another.
struct ShuffleLanes {
  std::vector<std::vector<RowRun>> list = {};
  size_t open_at_once = 1;  // How many lanes are read side by side.
};

// Returns a trainer's rows in rising order. They are one run, or else as many rows in stripes from
// all over the input, so that every trainer sees a fair sample even if the rows are sorted.
std::vector<RowRun> rows_of_share(Share share, int64_t total_rows, bool is_striped);

// Cuts the rows of some runs into lanes that are all read side by side. Each lane covers one part
// of them, in pieces whose order is random. So the buffer has rows from every part at all times.
ShuffleLanes lanes_across(std::span<const RowRun> runs, const Random& random);

// Returns the lanes of Position::has_early_order, for a consecutive share that does not fit in the
// buffer. Files that could not be read from the middle were a lane each.
ShuffleLanes early_lanes(RowRun share, const RowIndex& index, bool is_piped, const Random& random);

}  // namespace flotilla
