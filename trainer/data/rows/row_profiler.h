#pragma once

#include "flotilla/trainer/data/schema/column_profile.h"

namespace flotilla {

struct Row;

// Profiles all the columns of the rows that a RowParser reads. Every number counts, but the other
// values cost more, so after a file's first rows only some rows are sampled for them. Only one
// thread may use it.
class RowProfiler {
 public:
  enum class Sampling { kSomeRows, kAllRows };

  explicit RowProfiler(const Schema& schema, size_t sample_size = kStoredSampleSize,
                       Sampling sampling = Sampling::kSomeRows);

  // Returns whether the next row is sampled. If it is, the parser gives its texts too.
  bool begin_row();
  void add_text_cell(int column, std::string_view text);
  void add_category(int column, std::string_view text) { columns_[column].add_category(text); }
  void end_row(const Row& row);

  std::vector<ColumnProfile> profiles() const;
  const std::vector<proto::RowSurvey::ListSigns>& list_signs() const { return list_signs_; }

 private:
  Sampling sampling_;
  std::vector<ColumnProfiler> columns_;
  std::vector<proto::RowSurvey::ListSigns> list_signs_;
  std::vector<int> column_of_number_;
  std::vector<bool> holds_plain_ids_;
  int64_t rows_ = 0;
  bool is_sampled_ = false;
};

}  // namespace flotilla
