#include "flotilla/trainer/data/rows/shuffled_rows.h"

#include <algorithm>

#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {

ShuffledRows::ShuffledRows(ShuffleLanes lanes, OpenLane open_lane, int64_t buffer_rows,
                           const Random& random, size_t buffer_bytes)
    : lanes_(std::move(lanes)),
      open_lane_(std::move(open_lane)),
      buffer_rows_(buffer_rows),
      free_bytes_(buffer_bytes),
      random_(random.fork(1)) {}

std::optional<RawRow> ShuffledRows::next() {
  while (buffer_.size() < buffer_rows_) {
    const std::optional<RawRow> row = read();
    if (!row) break;
    add_to_buffer(*row);
  }
  if (buffer_.empty()) return std::nullopt;
  std::swap(draw(0), buffer_.back());
  // The buffer is larger than the cache, but the draws to come are known while it stays full.
  const BufferedRow& later = draw(2);
  prefetch_line(&later);
  prefetch_line(&later.row + 1);
  prefetch_start(draw(1).text);
  ++draws_;
  drawn_ = std::move(buffer_.back());
  buffer_.pop_back();
  if (drawn_.spooled_at) {
    drawn_.text.resize(drawn_.row.text.size());
    overflow_.from(*drawn_.spooled_at).read_at(0, drawn_.text);
  } else {
    free_bytes_ += drawn_.text.size();
  }
  drawn_.row.text = drawn_.text;
  return drawn_.row;
}

void ShuffledRows::add_to_buffer(const RawRow& row) {
  const size_t size = row.text.size();
  if (size > free_bytes_) {
    buffer_.push_back({{}, row, overflow_.size()});
    overflow_.append(row.text);
    return;
  }
  free_bytes_ -= size;
  // The string of the last row drawn is reused only if it is about the right size. Otherwise every
  // string would in time grow to fit the longest row.
  if (drawn_.text.capacity() < size || drawn_.text.capacity() > size * 3 / 2) {
    std::string().swap(drawn_.text);
    drawn_.text.reserve(size + size / 8);
  }
  drawn_.text = row.text;
  buffer_.push_back({std::exchange(drawn_.text, {}), row, std::nullopt});
}

// Returns the row that the draw `ahead` draws from now picks, if the buffer keeps its size.
ShuffledRows::BufferedRow& ShuffledRows::draw(uint64_t ahead) {
  return buffer_[random_.bits(draws_ + ahead) % buffer_.size()];
}

// Takes one row from each open lane in turn.
std::optional<RawRow> ShuffledRows::read() {
  while (true) {
    while (open_.size() < lanes_.open_at_once && next_lane_ < lanes_.list.size())
      open_.push_back(open_lane_(lanes_.list[next_lane_++]));
    if (open_.empty()) return std::nullopt;
    turn_ = (turn_ + 1) % open_.size();
    if (std::optional<RawRow> row = open_[turn_]->next()) return row;
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(turn_));
  }
}

}  // namespace flotilla
