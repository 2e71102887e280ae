// The text files in which Paddle's servers save a sparse table.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "flotilla/runtime/table/sparse_rows.h"

namespace flotilla::paddle {

// A row is an id, five counters, the first weight, its optimizer's state, and then, unless the id
// is too rare, the other weights and their state. Nothing names the table, its width or the
// optimizer.
class TableShards {
 public:
  // The folder's part-<server>-<shard> files, which may be gzipped. There may be none.
  static std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

  // It checks every row, and throws kBadData at a bad one or a missing shard.
  explicit TableShards(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  int64_t row_count() const { return row_count_; }

  // Whether one of Paddle's optimizers gives such rows for a table of this width.
  bool fits(int64_t width) const { return !states_before_rest(width).empty(); }

  // Whether they are good evidence of that width, for want of a name.
  bool suggests(int64_t width) const;

  // Throws if it fits in two ways.
  void expect_one_reading(int64_t width) const;

  // take(some rows), for all of them. Absent weights are 0. It must fit in one way.
  void read(DataType dtype, int64_t width,
            const std::function<void(const SparseRows&)>& take) const;

 private:
  std::vector<size_t> states_before_rest(int64_t width, bool may_mix = true) const;

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> files_;
  int64_t row_count_ = 0;
  size_t shortest_ = SIZE_MAX;  // Among rows, in numbers after the counters.
  size_t longest_ = 0;
  std::vector<double> lowest_;  // In each of those columns.
  std::vector<double> highest_;
};

}  // namespace flotilla::paddle
