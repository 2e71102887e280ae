#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/share.h"
#include "flotilla/trainer/data/input_files.h"

namespace flotilla {

// Finds the rows of some text files by number. Sharing and shuffling go by these numbers, so they
// do not depend on line endings, blank lines or how the rows are split into files.
class RowIndex {
 public:
  // Where a row starts.
  struct Origin {
    size_t file;
    uint64_t offset;
  };
  using Visit = std::function<void(std::string_view row, Origin)>;
  using IsRow = std::function<bool(std::string_view line)>;
  // Joins the lists of all who share the counting, in the order of their shares.
  using Gather = std::function<std::vector<int64_t>(const std::vector<int64_t>& own)>;

  // Counts the rows that start in each block of the files, and reads only its own share to do so.
  RowIndex(std::vector<InputFile> files, IsRow is_row, Share share = {}, const Gather& gather = {},
           uint64_t block_bytes = uint64_t{64} << 10);

  int64_t row_count() const { return first_rows_.back(); }
  uint64_t byte_count() const;

  // Visits rows [first, end) in order.
  void read(int64_t first, int64_t end, const Visit& visit) const;

  // "<path>, line <number>". It reads the file up to there.
  std::string describe(Origin origin) const;

 private:
  int64_t read_block(int64_t block, const Visit& visit) const;

  std::vector<InputFile> files_;
  IsRow is_row_;
  uint64_t block_bytes_;
  std::vector<int64_t> first_blocks_ = {0};  // Of each file, and then the total.
  std::vector<int64_t> first_rows_ = {0};    // Of each block, and then the total.
};

}  // namespace flotilla
