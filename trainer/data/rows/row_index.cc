#include "flotilla/trainer/data/rows/row_index.h"

#include <algorithm>

#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

constexpr uint64_t kMostMarks = 1 << 15;

// Appends the number of rows, whether the file is seekable, the number of marks, and the marks.
void count_file(FileOpener& opener, size_t file, uint64_t spacing, std::vector<int64_t>& list) {
  LineReader lines = opener.open(file);
  const bool is_seekable = lines.is_plain_file();
  std::vector<int64_t> marks;
  int64_t rows = 0;
  for (uint64_t next_mark = spacing; opener.format(file).next_row(lines);) {
    ++rows;
    const TextPosition next = lines.position();
    if (!is_seekable || next.offset < next_mark) continue;
    marks.insert(marks.end(), {rows, static_cast<int64_t>(next.offset), next.lines_before});
    next_mark = next.offset + spacing;
  }
  list.insert(list.end(), {rows, is_seekable ? 1 : 0, std::ssize(marks) / 3});
  list.insert(list.end(), marks.begin(), marks.end());
}

std::span<const int64_t> take_three(std::span<const int64_t>& list) {
  if (list.size() < 3 || std::ranges::min(list.first(3)) < 0) {
    fail(ErrorCode::kBadData, "the trainers did not count the same files");
  }
  return std::exchange(list, list.subspan(3));
}

}  // namespace

RowIndex::RowIndex(const DataFiles& files, const ReadingPlan& plan, TrainerGroup* group,
                   uint64_t least_spacing) {
  uint64_t bytes = 0;
  for (const std::string& path : files.paths) bytes += size_of(path);
  const size_t counters = group != nullptr ? group->worker_num() : 1;
  FileOpener opener(files, plan);
  std::vector<int64_t> own;
  for (size_t file = group != nullptr ? group->worker_index() : 0; file < files.paths.size();
       file += counters) {
    count_file(opener, file, std::max(least_spacing, bytes / kMostMarks), own);
  }
  std::vector<Tensor> all = {Tensor::from({std::ssize(own)}, own)};
  if (group != nullptr) all = group->all_gather(all.front());
  std::vector<std::span<const int64_t>> lists(counters);
  for (size_t i = 0; all.size() == counters && i < counters; ++i)
    lists[i] = all[i].values<int64_t>();
  for (size_t file = 0; file < files.paths.size(); ++file) add_file(lists[file % counters]);
  if (!std::ranges::all_of(lists, &std::span<const int64_t>::empty))
    fail(ErrorCode::kBadData, "the trainers did not count the same files");
}

std::vector<RowSpan> RowIndex::spans(int64_t first, int64_t end) const {
  std::vector<RowSpan> spans;
  while (first < end) {
    const size_t file = std::ranges::upper_bound(first_rows_, first) - first_rows_.begin() - 1;
    const int64_t row = first - first_rows_[file];
    const Mark& mark = *(std::ranges::upper_bound(marks_[file], row, {}, &Mark::row) - 1);
    const int64_t stop = std::min(end, first_rows_[file + 1]);
    spans.push_back(
        {file, mark.position, row - mark.row, stop - first, stop == first_rows_[file + 1]});
    first = stop;
  }
  return spans;
}

void RowIndex::add_file(std::span<const int64_t>& list) {
  const std::span<const int64_t> head = take_three(list);
  first_rows_.push_back(first_rows_.back() + head[0]);
  is_seekable_ = is_seekable_ && (head[0] == 0 || head[1] != 0);
  std::vector<Mark>& marks = marks_.emplace_back(1, Mark{});
  for (int64_t i = 0; i < head[2]; ++i) {
    const std::span<const int64_t> mark = take_three(list);
    marks.push_back({mark[0], {static_cast<uint64_t>(mark[1]), mark[2]}});
  }
}

}  // namespace flotilla
