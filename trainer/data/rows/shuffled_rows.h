#pragma once

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/base/share.h"
#include "flotilla/trainer/data/rows/row_index.h"

namespace flotilla {

// The order of std::shuffle differs between standard libraries.
template <typename T>
void shuffle(std::vector<T>& items, const Random& random) {
  for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random.bits(i) % i]);
}

// Runs of rows, and how many of them to read side by side.
struct Pieces {
  std::vector<std::vector<RowSpan>> list = {};
  size_t ways = 1;
};

// Cuts a share of the rows into pieces that are worth shuffling before a buffer of this size.
Pieces pieces_of(const RowIndex& index, Share share, int64_t buffer_rows);

// Shuffles in bounded memory. It reads pieces in a random order, and passes their rows through a
// buffer from which it draws at random. With a buffer of 0, it keeps the order.
class ShuffledRows {
 public:
  ShuffledRows(std::shared_ptr<FileOpener> opener, Pieces pieces, int64_t buffer_rows,
               Random random);

  // Its text is valid until the next call.
  std::optional<TextRow> next();

 private:
  struct Held {
    std::string text;
    TextRow row;
  };

  std::optional<TextRow> read();
  Held& draw(uint64_t ahead);

  std::shared_ptr<FileOpener> opener_;
  Pieces pieces_;
  size_t next_piece_ = 0;
  std::vector<TextRows> open_;
  size_t turn_ = 0;
  size_t buffer_rows_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<Held> buffer_;
  Held drawn_{};
};

}  // namespace flotilla
