#include "flotilla/trainer/data/rows/row_index.h"

#include <algorithm>

#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

constexpr uint64_t kMaxSeekPoints = 1 << 15;

[[noreturn]] void fail_different_files() {
  fail(ErrorCode::kBadData, "the trainers did not count the same files");
}

// Removes the first integer from a trainer's message, in which none may be negative.
int64_t take_count(std::span<const int64_t>& message) {
  if (message.empty() || message.front() < 0) fail_different_files();
  return std::exchange(message, message.subspan(1)).front();
}

}  // namespace

RowIndex::RowIndex(const DataFiles& files, const ReadingPlan& plan, TrainerGroup* group,
                   uint64_t min_spacing) {
  uint64_t bytes = 0;
  for (const std::string& path : files.paths) bytes += size_of(path);
  const uint64_t spacing = std::max(min_spacing, bytes / kMaxSeekPoints);

  // The trainers take the files in turn.
  const size_t trainers = group != nullptr ? group->worker_num() : 1;
  const size_t rank = group != nullptr ? group->worker_index() : 0;
  FileOpener opener(files, plan);
  std::vector<int64_t> own;
  for (size_t file = rank; file < files.paths.size(); file += trainers)
    index_file(opener, file, spacing).append_to(own);

  std::vector<Tensor> all = {Tensor::from({std::ssize(own)}, own)};
  if (group != nullptr) all = group->all_gather(all.front());
  std::vector<std::span<const int64_t>> messages(trainers);
  for (size_t i = 0; all.size() == trainers && i < trainers; ++i)
    messages[i] = all[i].values<int64_t>();
  for (size_t file = 0; file < files.paths.size(); ++file)
    add_file(FileIndex::take_from(messages[file % trainers]));
  if (!std::ranges::all_of(messages, &std::span<const int64_t>::empty)) fail_different_files();
}

std::vector<RowSpan> RowIndex::spans(int64_t first, int64_t end) const {
  std::vector<RowSpan> spans;
  while (first < end) {
    const size_t file = std::ranges::upper_bound(first_rows_, first) - first_rows_.begin() - 1;
    const int64_t row = first - first_rows_[file];
    const SeekPoint& start =
        *(std::ranges::upper_bound(seek_points_[file], row, {}, &SeekPoint::row) - 1);
    const int64_t file_end = first_rows_[file + 1];
    const int64_t span_end = std::min(end, file_end);
    spans.push_back({.file = file,
                     .start = start.position,
                     .skip = row - start.row,
                     .count = span_end - first,
                     .ends_file = span_end == file_end});
    first = span_end;
  }
  return spans;
}

RowIndex::FileIndex RowIndex::index_file(FileOpener& opener, size_t file, uint64_t spacing) {
  LineReader lines = opener.open(file);
  FileIndex index{.is_seekable = lines.is_plain_file()};
  for (uint64_t next_offset = spacing; opener.format(file).next_row(lines);) {
    ++index.rows;
    const TextPosition position = lines.position();
    if (!index.is_seekable || position.offset < next_offset) continue;
    index.seek_points.push_back({index.rows, position});
    next_offset = position.offset + spacing;
  }
  return index;
}

void RowIndex::add_file(FileIndex file) {
  first_rows_.push_back(first_rows_.back() + file.rows);
  is_seekable_ = is_seekable_ && (file.rows == 0 || file.is_seekable);
  file.seek_points.insert(file.seek_points.begin(), SeekPoint{});
  seek_points_.push_back(std::move(file.seek_points));
}

void RowIndex::FileIndex::append_to(std::vector<int64_t>& message) const {
  message.insert(message.end(), {rows, is_seekable ? 1 : 0, std::ssize(seek_points)});
  for (const auto& [row, position] : seek_points)
    message.insert(message.end(),
                   {row, static_cast<int64_t>(position.offset), position.lines_before});
}

RowIndex::FileIndex RowIndex::FileIndex::take_from(std::span<const int64_t>& message) {
  FileIndex index;
  index.rows = take_count(message);
  index.is_seekable = take_count(message) != 0;
  for (int64_t left = take_count(message); left > 0; --left) {
    SeekPoint& point = index.seek_points.emplace_back();
    point.row = take_count(message);
    point.position.offset = take_count(message);
    point.position.lines_before = take_count(message);
  }
  return index;
}

}  // namespace flotilla
