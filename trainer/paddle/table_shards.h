// Reads the text files in which Paddle's servers save a sparse table.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "flotilla/runtime/table/sparse_rows.h"

namespace flotilla::paddle {

// The shard files of one table. Each line of a file is a row:
//
//   id, five counters, first weight, its optimizer state, other weights, their optimizer state
//
// The row of an id that is too rare ends after the first weight's state. The files name neither the
// table, its width nor the optimizer, so this class infers the layout from the rows' lengths and
// from the range of each column.
//
// An object keeps those statistics and no open file. It never changes, so threads may share it.
class TableShards {
 public:
  // Returns the folder's part-<server>-<shard> files, which may be gzipped. The list may be empty.
  static std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

  // Reads and checks every row. Throws kBadData for a bad row, or a missing or repeated shard.
  explicit TableShards(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  int64_t row_count() const { return row_count_; }

  // Returns whether Paddle's optimizers could give these rows for a table of this width.
  bool fits(int64_t width) const { return !first_state_sizes(width).empty(); }

  // Returns whether the rows are good evidence of this width. This is stricter than `fits`, and
  // serves to match a table with a folder that does not have the table's name.
  bool suggests(int64_t width) const;

  // Throws kBadData unless exactly one layout of the rows has this width.
  void expect_one_reading(int64_t width) const;

  // Passes the weights of all rows to `take`, a page at a time. The weights that a rare id lacks
  // are 0. Exactly one layout must have this width.
  void read(DataType dtype, int64_t width,
            const std::function<void(const SparseRows&)>& take) const;

 private:
  // Returns each size that the first weight's optimizer state could have in a table of this width.
  // The two parts of a row can have different optimizers. That is considered only if
  // `allow_mixed_optimizers` is set and no single optimizer fits.
  std::vector<size_t> first_state_sizes(int64_t width, bool allow_mixed_optimizers = true) const;

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> files_;
  int64_t row_count_ = 0;

  // Lengths and columns count only the numbers that follow a row's counters.
  size_t shortest_row_ = SIZE_MAX;
  size_t longest_row_ = 0;
  std::vector<double> column_minima_;
  std::vector<double> column_maxima_;
};

}  // namespace flotilla::paddle
