#include "flotilla/trainer/data/rows/table_pieces.h"

#include <algorithm>
#include <numeric>

namespace flotilla {

std::vector<TablePiece> cut_into_pieces(std::span<const int64_t> group_rows) {
  constexpr int64_t kLeastRows = 8192;
  const int64_t total = std::accumulate(group_rows.begin(), group_rows.end(), int64_t{0});
  const int64_t enough = std::max(kLeastRows, total / kMostTablePieces + 1);
  std::vector<TablePiece> pieces;
  int64_t first_row = 0;
  for (size_t group = 0; group < group_rows.size(); first_row += group_rows[group++]) {
    if (group_rows[group] == 0) continue;
    if (pieces.empty() || pieces.back().rows >= enough)
      pieces.push_back({{first_row, {group, first_row}}, 0});
    pieces.back().rows += group_rows[group];
  }
  return pieces;
}

FileIndex index_of_pieces(std::span<const CopiedPiece> pieces) {
  FileIndex whole{.is_seekable = true};
  uint64_t offset = 0;
  for (const auto& [index, bytes] : pieces) {
    if (whole.rows != 0) whole.seek_points.push_back({whole.rows, {offset, whole.rows}});
    for (const auto& [row, position] : index.seek_points) {
      whole.seek_points.push_back(
          {whole.rows + row, {offset + position.offset, position.lines_before}});
    }
    whole.rows += index.rows;
    offset += bytes.size;
  }
  return whole;
}

}  // namespace flotilla
