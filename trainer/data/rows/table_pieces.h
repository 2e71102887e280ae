// Cuts a table at its row groups, so that threads and trainers can decode it side by side.
#pragma once

#include <span>

#include "flotilla/trainer/data/rows/row_cursor.h"

namespace flotilla {

inline constexpr int kMostTablePieces = 128;

// Some consecutive row groups.
struct TablePiece {
  SeekPoint start;
  int64_t rows;
};

// Takes the rows of each group. Small groups are joined, because each piece opens the table anew.
std::vector<TablePiece> cut_into_pieces(std::span<const int64_t> group_rows);

// A decoded copy of one piece. The index counts rows and bytes from the start of the piece.
struct CopiedPiece {
  FileIndex index;
  Extent bytes;
};

// Returns the index of the copy that all of a table's pieces make, one after another.
FileIndex index_of_pieces(std::span<const CopiedPiece> pieces);

}  // namespace flotilla
