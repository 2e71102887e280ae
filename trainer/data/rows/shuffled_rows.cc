#include "flotilla/trainer/data/rows/shuffled_rows.h"

#include <algorithm>

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {

RowPieces cut_into_pieces(const RowIndex& index, Share share, int64_t buffer_rows) {
  constexpr int64_t kMinPieceRows = 256;
  constexpr int64_t kMaxPieces = 8192;  // For all trainers together.
  constexpr size_t kOpenAtOnce = 32;
  const int64_t first = share.begin(index.row_count());
  const int64_t end = share.end(index.row_count());
  if (buffer_rows == 0 || end - first <= buffer_rows) return {{index.spans(first, end)}};
  RowPieces pieces;
  if (!index.is_seekable()) {
    for (const RowSpan& span : index.spans(first, end)) pieces.list.push_back({span});
    return pieces;
  }
  const int64_t rows = std::max(kMinPieceRows, index.row_count() / kMaxPieces);
  for (int64_t row = first; row < end; row += rows)
    pieces.list.push_back(index.spans(row, std::min(row + rows, end)));
  pieces.open_at_once = kOpenAtOnce;
  return pieces;
}

ShuffledRows::ShuffledRows(std::shared_ptr<FileOpener> opener, RowPieces pieces,
                           int64_t buffer_rows, Random random)
    : opener_(std::move(opener)),
      pieces_(std::move(pieces)),
      buffer_rows_(buffer_rows),
      random_(random.fork(1)) {
  if (buffer_rows != 0) shuffle(pieces_.list, random);
}

std::optional<TextRow> ShuffledRows::next() {
  constexpr size_t kPrefetchedBytes = 512;
  if (buffer_rows_ == 0) return read();
  while (buffer_.size() < buffer_rows_) {
    const std::optional<TextRow> row = read();
    if (!row) break;
    // The string of the last row drawn is reused only if it is about the right size. Otherwise
    // every string would in time grow to fit the longest row.
    const size_t size = row->text.size();
    if (drawn_.text.capacity() < size || drawn_.text.capacity() > size * 3 / 2) {
      std::string().swap(drawn_.text);
      drawn_.text.reserve(size + size / 8);
    }
    drawn_.text = row->text;
    buffer_.push_back({std::exchange(drawn_.text, {}), *row});
  }
  if (buffer_.empty()) return std::nullopt;
  std::swap(draw(0), buffer_.back());
  // The buffer is larger than the cache, but the draws to come are known while it stays full.
  const BufferedRow& later = draw(2);
  __builtin_prefetch(&later);
  __builtin_prefetch(&later.row + 1);
  const std::string& coming = draw(1).text;
  for (size_t at = 0; at < std::min(coming.size(), kPrefetchedBytes); at += kCacheLineBytes)
    __builtin_prefetch(&coming[at]);
  ++draws_;
  drawn_ = std::move(buffer_.back());
  buffer_.pop_back();
  drawn_.row.text = drawn_.text;
  return drawn_.row;
}

// Returns the row that the draw `ahead` draws from now picks, if the buffer keeps its size.
ShuffledRows::BufferedRow& ShuffledRows::draw(uint64_t ahead) {
  return buffer_[random_.bits(draws_ + ahead) % buffer_.size()];
}

// Takes one row from each open piece in turn.
std::optional<TextRow> ShuffledRows::read() {
  while (true) {
    while (open_.size() < pieces_.open_at_once && next_piece_ < pieces_.list.size())
      open_.emplace_back(opener_, pieces_.list[next_piece_++]);
    if (open_.empty()) return std::nullopt;
    turn_ = (turn_ + 1) % open_.size();
    if (std::optional<TextRow> row = open_[turn_].next()) return row;
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(turn_));
  }
}

}  // namespace flotilla
