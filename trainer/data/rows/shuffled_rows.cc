#include "flotilla/trainer/data/rows/shuffled_rows.h"

#include <algorithm>
#include <numeric>

#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {

ShuffledRows::ShuffledRows(ShuffleLanes lanes, OpenRuns open_lane, int64_t buffer_rows,
                           const Random& random, size_t buffer_bytes)
    : lanes_(std::move(lanes)),
      open_lane_(std::move(open_lane)),
      buffer_rows_(buffer_rows),
      free_bytes_(buffer_bytes),
      random_(random.fork(1)) {}

// Takes one row from each open lane in turn.
template <typename Lane, typename Open>
auto ShuffledRows::take_in_turn(std::vector<std::unique_ptr<Lane>>& open, const Open& open_lane) {
  using MaybeRow = decltype(open.front()->next());
  while (true) {
    while (open.size() < lanes_.open_at_once && next_lane_ < lanes_.list.size())
      open.push_back(open_lane(lanes_.list[next_lane_++]));
    if (open.empty()) return MaybeRow();
    if (++turn_ >= open.size()) turn_ %= open.size();
    if (MaybeRow row = open[turn_]->next()) return row;
    open.erase(open.begin() + static_cast<ptrdiff_t>(turn_));
  }
}

// Returns the row that the draw `ahead` draws from now picks, if the buffer keeps its size.
template <typename Item>
Item& ShuffledRows::draw(std::vector<Item>& buffer, uint64_t ahead) const {
  return buffer[random_.bits(draws_ + ahead) % buffer.size()];
}

std::optional<RawRow> ShuffledRows::next() {
  while (buffer_.size() < buffer_rows_) {
    const std::optional<RawRow> row = take_in_turn(open_, open_lane_);
    if (!row) break;
    add_to_buffer(*row);
  }
  if (buffer_.empty()) return std::nullopt;
  std::swap(draw(buffer_), buffer_.back());
  // The buffer is larger than the cache, but the draws to come are known while it stays full.
  const BufferedRow& later = draw(buffer_, 2);
  prefetch_line(&later);
  prefetch_line(&later.row + 1);
  prefetch_start(draw(buffer_, 1).text);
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

int64_t ShuffledRows::skip(int64_t count, const Holdout& holdout) {
  const auto open_numbers = [](const std::vector<RowRun>& lane) {
    return std::make_unique<RowNumbers>(lane);
  };
  std::vector<std::unique_ptr<RowNumbers>> open;
  std::vector<int64_t> buffer;
  const int64_t skipped = holdout.skip(count, [&]() -> std::optional<int64_t> {
    while (buffer.size() < buffer_rows_) {
      const std::optional<int64_t> number = take_in_turn(open, open_numbers);
      if (!number) break;
      buffer.push_back(*number);
    }
    if (buffer.empty()) return std::nullopt;
    const int64_t drawn = std::exchange(draw(buffer), buffer.back());
    buffer.pop_back();
    ++draws_;
    return drawn;
  });
  fill_buffer_with(buffer);
  for (const std::unique_ptr<RowNumbers>& lane : open) open_.push_back(open_lane_(lane->rest()));
  return skipped;
}

// The rows are read in rising order, so no file is gone through twice.
void ShuffledRows::fill_buffer_with(const std::vector<int64_t>& numbers) {
  std::vector<size_t> slots(numbers.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [&](size_t slot) { return numbers[slot]; });
  std::vector<RowRun> runs;
  runs.reserve(slots.size());
  for (const size_t slot : slots) runs.push_back({numbers[slot], numbers[slot] + 1});
  const std::unique_ptr<RawRows> rows = open_lane_(runs);
  while (const std::optional<RawRow> row = rows->next()) add_to_buffer(*row);
  std::vector<BufferedRow> sorted = std::exchange(buffer_, std::vector<BufferedRow>(slots.size()));
  for (size_t i = 0; i < slots.size(); ++i) buffer_[slots[i]] = std::move(sorted.at(i));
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

}  // namespace flotilla
