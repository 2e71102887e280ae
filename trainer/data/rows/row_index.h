#pragma once

#include "flotilla/trainer/data/rows/file_rows.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// The rows from `first` up to `end`.
struct RowRun {
  int64_t first;
  int64_t end;

  bool operator==(const RowRun&) const = default;
};

// Finds the rows of some files by number. Sharing and shuffling go by these numbers, so they do not
// depend on line endings, blank lines, the format, or how the rows are split into files. An index
// never changes, so any thread may use it.
class RowIndex {
 public:
  // Reads the opener's files to count their rows, unless their listing has the counts. If `group`
  // is not null, all its trainers must make the index together, and each counts some of the files.
  RowIndex(FileOpener& opener, TrainerGroup* group);

  int64_t row_count() const { return first_rows_.back(); }

  // Returns whether a reader can start at any row without reading many rows before it.
  bool is_seekable() const { return is_seekable_; }

  // Returns the runs' rows, as one span for each file that a run touches.
  std::vector<RowSpan> spans(std::span<const RowRun> runs) const;

  // Returns the rows of each file.
  std::vector<RowRun> file_runs() const;

 private:
  void add_file(FileIndex file);

  std::vector<int64_t> first_rows_ = {0};  // The number of each file's first row, then the total.
  std::vector<std::vector<SeekPoint>> seek_points_;  // For each file, beginning with its start.
  bool is_seekable_ = true;
};

}  // namespace flotilla
