#pragma once

#include <vector>

#include "flotilla/runtime/random.h"
#include "flotilla/trainer/data/line_source.h"
#include "flotilla/trainer/data/row_index.h"

namespace flotilla {

// One trainer's share of the rows of some files.
//
// To shuffle in bounded memory, the share is cut into pieces, which are read in a random order, and
// the rows of each window of pieces are mixed.
class SharedLines : public LineSource {
 public:
  // The index must outlive it.
  SharedLines(const RowIndex& index, Share share, std::optional<Random> shuffle);

  std::optional<std::string_view> next() override;
  std::string where() const override;

 private:
  struct Line {
    size_t start;  // In the window's text.
    size_t length;
    RowIndex::Origin origin;
  };

  void load_window();

  const RowIndex& index_;
  std::optional<Random> shuffle_;
  int64_t end_row_;
  int64_t piece_rows_;
  std::vector<int64_t> pieces_;  // The first row of each.
  size_t next_piece_ = 0;
  std::string text_;
  std::vector<Line> lines_;
  size_t next_line_ = 0;
};

}  // namespace flotilla
