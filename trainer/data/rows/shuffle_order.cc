#include "flotilla/trainer/data/rows/shuffle_order.h"

#include <algorithm>

namespace flotilla {
namespace {

// Smaller pieces would cost more in seeking than in reading.
int64_t piece_rows_for(int64_t rows) {
  constexpr int64_t kMinPieceRows = 256;
  constexpr int64_t kMaxPieces = 8192;
  return std::max(kMinPieceRows, rows / kMaxPieces);
}

int64_t length_of(Share share, int64_t total) { return share.end(total) - share.begin(total); }

}  // namespace

std::vector<RowRun> rows_of_share(Share share, int64_t total_rows, bool is_striped) {
  constexpr int kStripes = 64;
  if (share.count == 1 || !is_striped) return {{share.begin(total_rows), share.end(total_rows)}};
  std::vector<RowRun> runs;
  int64_t first = 0;
  for (int stripe = 0; stripe < kStripes; ++stripe) {
    for (int rank = 0; rank < share.count; ++rank) {
      const int64_t rows =
          length_of({stripe, kStripes}, length_of({rank, share.count}, total_rows));
      if (rank == share.index && rows != 0) runs.push_back({first, first + rows});
      first += rows;
    }
  }
  return runs;
}

ShuffleLanes lanes_across(std::span<const RowRun> runs, const Random& random) {
  constexpr int kLanes = 128;
  int64_t total = 0;
  for (const auto [first, end] : runs) total += end - first;
  const int64_t piece_rows = piece_rows_for(total);
  ShuffleLanes lanes{.open_at_once = kLanes};
  int64_t taken = 0;  // Of the first of `runs`.
  for (int number = 0; number < kLanes; ++number) {
    std::vector<RowRun>& lane = lanes.list.emplace_back();
    for (int64_t left = length_of({number, kLanes}, total); left > 0;) {
      const int64_t first = runs.front().first + taken;
      const int64_t rows = std::min({left, piece_rows, runs.front().end - first});
      lane.push_back({first, first + rows});
      left -= rows;
      taken += rows;
      if (first + rows != runs.front().end) continue;
      runs = runs.subspan(1);
      taken = 0;
    }
    shuffle(lane, random.fork(2).fork(number));
  }
  shuffle(lanes.list, random);
  return lanes;
}

ShuffleLanes early_lanes(RowRun share, const RowIndex& index, bool is_piped, const Random& random) {
  constexpr size_t kOpenAtOnce = 32;
  ShuffleLanes lanes;
  if (is_piped || !index.is_seekable()) {
    for (const auto [first, end] : index.file_runs()) {
      const RowRun own{std::max(first, share.first), std::min(end, share.end)};
      if (own.first < own.end) lanes.list.push_back({own});
    }
  } else {
    const int64_t rows = piece_rows_for(index.row_count());
    for (int64_t row = share.first; row < share.end; row += rows)
      lanes.list.push_back({{row, std::min(row + rows, share.end)}});
    lanes.open_at_once = kOpenAtOnce;
  }
  shuffle(lanes.list, random);
  return lanes;
}

}  // namespace flotilla
