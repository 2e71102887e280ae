#pragma once

#include "flotilla/trainer/data/rows/text_rows.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// Finds the rows of some files by number. Sharing and shuffling go by these numbers, so they do not
// depend on line endings, blank lines or how the rows are split into files. An index never changes,
// so any thread may use it.
class RowIndex {
 public:
  // Reads the files to count their rows. If `group` is not null, all its trainers must make the
  // index together, and each counts some of the files. The index keeps the positions of rows that
  // are at least `min_spacing` bytes apart.
  RowIndex(const DataFiles& files, const ReadingPlan& plan, TrainerGroup* group,
           uint64_t min_spacing = 16 << 10);

  int64_t row_count() const { return first_rows_.back(); }

  // Returns whether a reader can start at any row without reading all the rows before it.
  bool is_seekable() const { return is_seekable_; }

  // Returns the rows [first, end), as one span for each file that they touch.
  std::vector<RowSpan> spans(int64_t first, int64_t end) const;

 private:
  // A row at which reading can start.
  struct SeekPoint {
    int64_t row = 0;  // The row's number within its file.
    TextPosition position = {};
  };

  // What one trainer learns by reading one file. Trainers exchange it as a run of integers.
  struct FileIndex {
    void append_to(std::vector<int64_t>& message) const;
    static FileIndex take_from(std::span<const int64_t>& message);

    int64_t rows = 0;
    bool is_seekable = false;
    std::vector<SeekPoint> seek_points = {};  // The start of the file is not among them.
  };

  static FileIndex index_file(FileOpener& opener, size_t file, uint64_t spacing);
  void add_file(FileIndex file);

  std::vector<int64_t> first_rows_ = {0};  // The number of each file's first row, then the total.
  std::vector<std::vector<SeekPoint>> seek_points_;  // For each file, beginning with its start.
  bool is_seekable_ = true;
};

}  // namespace flotilla
