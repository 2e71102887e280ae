#include "flotilla/trainer/data/rows/row_index.h"

#include <algorithm>

namespace flotilla {

RowIndex::RowIndex(FileOpener& opener, TrainerGroup* group) {
  const DataFiles& files = opener.files();
  const int trainers = group != nullptr ? group->worker_num() : 1;
  const int rank = group != nullptr ? group->worker_index() : 0;
  const auto reader_of = [&](size_t file) {
    return group != nullptr ? files.listing->reader_of(file, trainers) : 0;
  };
  std::vector<int64_t> own;
  const bool is_known = group != nullptr && group->repeats_next_collective();
  for (size_t file = 0; file < files.paths.size(); ++file) {
    if (is_known || reader_of(file) != rank) continue;
    const std::vector<int64_t> index = opener.index_of(file);
    own.insert(own.end(), index.begin(), index.end());
  }

  std::vector<Tensor> all = {Tensor::from({std::ssize(own)}, own)};
  if (group != nullptr) all = group->all_gather(all.front());
  std::vector<std::span<const int64_t>> messages(trainers);
  for (int i = 0; std::ssize(all) == trainers && i < trainers; ++i)
    messages[i] = all[i].values<int64_t>();
  for (size_t file = 0; file < files.paths.size(); ++file)
    add_file(FileIndex::take_from(messages[reader_of(file)]));
  if (!std::ranges::all_of(messages, &std::span<const int64_t>::empty))
    fail(ErrorCode::kBadData, "the trainers did not count the same files");
}

std::vector<RowSpan> RowIndex::spans(std::span<const RowRun> runs) const {
  std::vector<RowSpan> spans;
  for (auto [first, end] : runs) {
    while (first < end) {
      const size_t file = std::ranges::upper_bound(first_rows_, first) - first_rows_.begin() - 1;
      const int64_t row = first - first_rows_[file];
      const int64_t file_end = first_rows_[file + 1];
      const int64_t span_end = std::min(end, file_end);
      spans.push_back(
          {.file = file,
           .start = *(std::ranges::upper_bound(seek_points_[file], row, {}, &SeekPoint::row) - 1),
           .first = row,
           .count = span_end - first,
           .ends_file = span_end == file_end,
           .rows_before_file = first_rows_[file]});
      first = span_end;
    }
  }
  return spans;
}

std::vector<RowRun> RowIndex::file_runs() const {
  std::vector<RowRun> runs;
  for (size_t file = 0; file + 1 < first_rows_.size(); ++file)
    runs.push_back({first_rows_[file], first_rows_[file + 1]});
  return runs;
}

void RowIndex::add_file(FileIndex file) {
  first_rows_.push_back(first_rows_.back() + file.rows);
  is_seekable_ = is_seekable_ && (file.rows == 0 || file.is_seekable);
  file.seek_points.insert(file.seek_points.begin(), SeekPoint{});
  seek_points_.push_back(std::move(file.seek_points));
}

}  // namespace flotilla
