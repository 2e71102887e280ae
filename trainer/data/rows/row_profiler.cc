#include "flotilla/trainer/data/rows/row_profiler.h"

#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

RowProfiler::RowProfiler(const Schema& schema, size_t sample_size)
    : columns_(schema.columns_size(), ColumnProfiler(sample_size)),
      list_signs_(schema.columns_size()) {
  for (int c = 0; c < schema.columns_size(); ++c) {
    const Column& column = schema.columns(c);
    if (column.role() == Column::NUMBERS)
      column_of_number_.insert(column_of_number_.end(), column.width(), c);
    if (is_slot(column) && !holds_categories(column)) {
      holds_plain_ids_.resize(schema.columns_size());
      holds_plain_ids_[c] = true;
    }
    list_signs_[c].mutable_with_separator()->Resize(kListSeparators.size(), 0);
  }
  counts_ = CountTally(column_of_number_.size());
}

void RowProfiler::add_list_signs(int column, std::string_view text) {
  proto::RowSurvey::ListSigns& signs = list_signs_[column];
  if (is_bracketed_list(text)) {
    // Other text in round brackets, and JSON objects, are seldom meant as lists.
    if (text.front() != '(' && (text.front() != '{' || text.find(':') == text.npos))
      signs.set_bracketed(signs.bracketed() + 1);
    return;
  }
  for (int i = 0; i < signs.with_separator_size(); ++i) {
    if (text.find(kListSeparators[i]) != text.npos)
      signs.set_with_separator(i, signs.with_separator(i) + 1);
  }
}

void RowProfiler::end_row(const Row& row) {
  for (size_t i = 0; i < row.numbers.size(); ++i) {
    ColumnProfiler& column = columns_[column_of_number_[i]];
    if (counts_.add(i, row.numbers[i])) {
      column.mark_present();
    } else if (!std::isnan(row.numbers[i])) {
      column.add_number(row.numbers[i]);
    }
  }
  for (const Row::Feature& feature : row.features) {
    if (holds_plain_ids_.empty()) break;
    if (holds_plain_ids_[feature.column]) columns_[feature.column].add_id(feature.id);
  }
  for (ColumnProfiler& column : columns_) column.end_row();
}

void RowProfiler::drop_row() {
  for (ColumnProfiler& column : columns_) column.drop_row();
}

std::vector<ColumnProfile> RowProfiler::profiles() const {
  std::vector<ColumnProfiler> columns = columns_;
  counts_.for_each([&](size_t place, double number, int64_t times) {
    columns[column_of_number_[place]].add_number(number, times);
  });
  std::vector<ColumnProfile> all;
  all.reserve(columns_.size());
  for (const ColumnProfiler& column : columns) all.push_back(column.profile());
  return all;
}

}  // namespace flotilla
