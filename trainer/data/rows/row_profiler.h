#pragma once

#include "flotilla/trainer/data/schema/column_profile.h"
#include "flotilla/trainer/data/schema/count_tally.h"

namespace flotilla {

struct Row;

// Profiles all the columns of the rows that a RowParser reads. Only one thread may use it.
class RowProfiler {
 public:
  explicit RowProfiler(const Schema& schema, size_t sample_size = kStoredSampleSize);

  // A parsed row has only the hashes of its categories, so the parser gives their texts as it goes.
  // A category that is a whole cell of text could be a list.
  void add_category(int column, std::string_view text, bool is_whole_cell) {
    if (columns_[column].add_category(text) && is_whole_cell) add_list_signs(column, text);
  }
  void add_list_signs(int column, std::string_view text);
  void end_row(const Row& row);
  void drop_row();

  std::vector<ColumnProfile> profiles() const;
  const std::vector<proto::RowSurvey::ListSigns>& list_signs() const { return list_signs_; }

 private:
  std::vector<ColumnProfiler> columns_;
  std::vector<proto::RowSurvey::ListSigns> list_signs_;
  std::vector<int> column_of_number_;
  CountTally counts_{0};               // The columns' profilers lack these numbers.
  std::vector<bool> holds_plain_ids_;  // It is empty if no column does.
};

}  // namespace flotilla
