#pragma once

#include "flotilla/trainer/data/rows/text_rows.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// Finds the rows of some files by number. Sharing and shuffling go by these numbers, so they do not
// depend on line endings, blank lines or how the rows are split into files.
class RowIndex {
 public:
  // Counts the rows. The trainers of a group, if there is one, each count some of the files.
  // `least_spacing` is the bytes between the rows whose positions are kept.
  RowIndex(const DataFiles& files, const ReadingPlan& plan, TrainerGroup* group,
           uint64_t least_spacing = 16 << 10);

  int64_t row_count() const { return first_rows_.back(); }

  // Whether reading can begin at any row without going through all before it.
  bool is_seekable() const { return is_seekable_; }

  // Rows [first, end).
  std::vector<RowSpan> spans(int64_t first, int64_t end) const;

 private:
  struct Mark {
    int64_t row;  // In its file.
    TextPosition position;
  };

  void add_file(std::span<const int64_t>& list);

  std::vector<int64_t> first_rows_ = {0};  // Of each file, and then the total.
  std::vector<std::vector<Mark>> marks_;   // For each file.
  bool is_seekable_ = true;
};

}  // namespace flotilla
