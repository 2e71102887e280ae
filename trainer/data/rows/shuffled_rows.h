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

// A trainer's rows, cut into pieces. Each piece is a run of consecutive rows.
struct RowPieces {
  std::vector<std::vector<RowSpan>> list = {};
  size_t open_at_once = 1;  // How many pieces are read side by side.
};

// Cuts a share of the rows into pieces for a shuffle buffer of `buffer_rows` rows. The share stays
// whole if it fits in the buffer or is not shuffled. Files that are not seekable are a piece each.
RowPieces cut_into_pieces(const RowIndex& index, Share share, int64_t buffer_rows);

// Shuffles rows in bounded memory. It reads pieces in a random order, and passes their rows through
// a buffer from which it draws at random. With a buffer of 0 rows, it keeps their order. Only one
// thread may use it.
class ShuffledRows {
 public:
  ShuffledRows(std::shared_ptr<FileOpener> opener, RowPieces pieces, int64_t buffer_rows,
               Random random);

  // Returns the next row, whose text is valid until the next call, or nothing after the last row.
  std::optional<TextRow> next();

 private:
  struct BufferedRow {
    std::string text;
    TextRow row;
  };

  std::optional<TextRow> read();
  BufferedRow& draw(uint64_t ahead);

  std::shared_ptr<FileOpener> opener_;
  RowPieces pieces_;
  size_t next_piece_ = 0;
  std::vector<TextRows> open_;
  size_t turn_ = 0;
  size_t buffer_rows_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<BufferedRow> buffer_;
  BufferedRow drawn_{};
};

}  // namespace flotilla
