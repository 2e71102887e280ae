#include "flotilla/trainer/data/datasets/remaining_rows.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// Bad rows are not left out, so the true length may be less.
int64_t most_rows_in(const RowRange& range, int64_t total_rows) {
  const Share share{range.share, range.share_count};
  const int64_t end = range.end.value_or(share.end(total_rows) - share.begin(total_rows));
  return std::max<int64_t>(end - range.first, 0);
}

std::vector<RowRange> ranges_left_by(const Position& resumed) {
  std::vector<RowRange> ranges;
  const auto count = static_cast<int>(resumed.former.size());
  for (int rank = 0; rank < count; ++rank) {
    const Position& former = resumed.former[rank];
    if (former.epoch == resumed.epoch + 1 && former.rows == 0) continue;
    if (former.epoch != resumed.epoch) {
      fail(ErrorCode::kConfiguration,
           "the checkpoint's {0} trainers were in different epochs, so only {0} can go on from it",
           count);
    }
    const std::vector<RowRange> own =
        former.ranges.value_or(std::vector{RowRange{rank, count, former.rows}});
    ranges.insert(ranges.end(), own.begin(), own.end());
  }
  return ranges;
}

}  // namespace

// A range that runs to the end of its share goes on doing so, even if it is empty. Its reader has
// seen the whole share, and so can say how many of its rows were bad.
Position take_over_from_former_trainers(const Position& resumed, Share own, int64_t total_rows) {
  Position position{.epoch = resumed.epoch};
  for (size_t rank = own.index; rank < resumed.former.size(); rank += own.count) {
    if (resumed.former[rank].epoch == resumed.epoch) position.rows += resumed.former[rank].rows;
  }
  const std::vector<RowRange> left = ranges_left_by(resumed);
  int64_t rows_left = 0;
  for (const RowRange& range : left) rows_left += most_rows_in(range, total_rows);

  std::vector<RowRange>& taken = position.ranges.emplace();
  int64_t rows_before = 0;
  for (RowRange range : left) {
    const int64_t length = most_rows_in(range, total_rows);
    const int64_t from = std::clamp<int64_t>(own.begin(rows_left) - rows_before, 0, length);
    const int64_t to = std::clamp<int64_t>(own.end(rows_left) - rows_before, 0, length);
    rows_before += length;
    const bool takes_empty_tail = length == 0 && !range.end && range.share % own.count == own.index;
    if (from == to && !takes_empty_tail) continue;
    if (to != length) range.end = range.first + to;
    range.first += from;
    taken.push_back(range);
  }
  return position;
}

RemainingRows::RemainingRows(std::vector<RowRange> ranges, int64_t rows_before)
    : ranges_(std::move(ranges)), rows_before_(rows_before), lengths_(ranges_.size()) {
  for (std::atomic<int64_t>& length : lengths_) length = INT64_MAX;
}

std::vector<RowRange> RemainingRows::after(int64_t rows_used) const {
  std::vector<RowRange> left = ranges_;
  int64_t rows = rows_used - rows_before_;
  for (size_t range = 0; range < left.size(); ++range) {
    const int64_t used = std::min<int64_t>(rows, lengths_[range]);
    left[range].first += used;
    rows -= used;
  }
  return left;
}

}  // namespace flotilla
