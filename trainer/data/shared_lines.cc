#include "flotilla/trainer/data/shared_lines.h"

#include <algorithm>
#include <bit>

namespace flotilla {
namespace {

constexpr size_t kWindowPieces = 128;

// The order of std::shuffle differs between standard libraries.
template <typename T>
void shuffle(std::vector<T>& items, const Random& random) {
  for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random.bits(i) % i]);
}

// 1,024, or fewer where those would take over 1 MiB.
int64_t piece_rows_for(const RowIndex& index) {
  const uint64_t row_bytes = index.byte_count() / std::max<int64_t>(index.row_count(), 1);
  return std::clamp<int64_t>((int64_t{1} << 20) / std::bit_ceil(row_bytes), 1, 1024);
}

}  // namespace

SharedLines::SharedLines(const RowIndex& index, Share share, std::optional<Random> shuffle)
    : index_(index),
      shuffle_(shuffle),
      end_row_(share.end(index.row_count())),
      piece_rows_(piece_rows_for(index)) {
  for (int64_t row = share.begin(index.row_count()); row < end_row_; row += piece_rows_) {
    pieces_.push_back(row);
  }
  if (shuffle_) flotilla::shuffle(pieces_, *shuffle_);
}

std::optional<std::string_view> SharedLines::next() {
  if (next_line_ == lines_.size()) {
    if (next_piece_ == pieces_.size()) return std::nullopt;
    load_window();
  }
  const Line& line = lines_[next_line_++];
  return std::string_view(text_).substr(line.start, line.length);
}

std::string SharedLines::where() const { return index_.describe(lines_.at(next_line_ - 1).origin); }

void SharedLines::load_window() {
  text_.clear();
  lines_.clear();
  next_line_ = 0;
  const size_t end = std::min(next_piece_ + (shuffle_ ? kWindowPieces : 1), pieces_.size());
  for (; next_piece_ < end; ++next_piece_) {
    const int64_t first = pieces_[next_piece_];
    index_.read(first, std::min(first + piece_rows_, end_row_),
                [this](std::string_view row, RowIndex::Origin origin) {
                  lines_.push_back({text_.size(), row.size(), origin});
                  text_ += row;
                });
  }
  if (shuffle_) shuffle(lines_, shuffle_->fork(end));
}

}  // namespace flotilla
