#include "flotilla/trainer/data/rows/row_parser.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla {
namespace {

Row::Feature weighted_id(const Cell& cell) {
  const size_t colon = cell.text.find(':');
  if (colon == std::string_view::npos || cell.text.find(':', colon + 1) != std::string_view::npos) {
    fail(ErrorCode::kBadData, "{} is not id:value{}", quote(cell.text),
         colon == std::string_view::npos ? "" : "; libFFM's field:id:value is not read");
  }
  return {cell.column, parse_id(cell.text.substr(0, colon)),
          parse_value(cell.text.substr(colon + 1))};
}

}  // namespace

Error at_row(const TextRow& text, const Column* column, const Error& error) {
  return {error.code(),
          fmt::format("{}{}: {}", describe_line(text.file, text.line),
                      column == nullptr ? "" : ", column " + quote(column->name()), error.what())};
}

RowParser::RowParser(const ReadingPlan& plan)
    : plan_(plan),
      label_column_(plan.labelled ? label_column(plan.schema) : std::nullopt),
      labels_(plan.schema.label()) {
  for (const Column& column : plan.schema.columns()) {
    if (column.role() == Column::VARIABLE) variables_.push_back(static_cast<int>(columns_.size()));
    columns_.push_back({column.role(), column.width(), number_count_,
                        hash_text(column_key(column.name())), column.dtype() == "int64"});
    if (column.role() == Column::NUMBERS) number_count_ += column.width();
  }
}

// The fast path for the usual categories and counts. Returns false if the cell needs parse_cell.
inline bool RowParser::parse_plain_cell(const Cell& cell, Row& row) {
  ColumnState& state = columns_[cell.column];
  if (int64_t id = 0;
      state.role == Column::TEXT && hash_plain_category(cell.text, state.hash, id)) {
    row.features.emplace_back(cell.column, id);
  } else if (state.role != Column::NUMBERS || state.seen == state.width ||
             !read_plain_count(cell.text, row.numbers[state.first_number + state.seen])) {
    return false;
  }
  ++state.seen;
  return true;
}

[[gnu::flatten]] void RowParser::parse(const TextRow& text, Row& row) {
  cells_.clear();
  row.kept.assign(plan_.kept.size(), {});
  row.numbers.assign(number_count_, NAN);
  row.features.clear();
  for (ColumnState& state : columns_) state.seen = 0;
  int column = -1;  // The column that an error would be about.
  try {
    text.format->split(text.text, cells_);
    keep_cells(row);
    for (const Cell& cell : cells_) {
      if (parse_plain_cell(cell, row)) continue;
      column = cell.column;
      parse_cell(cell, row);
    }
    for (const int variable : variables_) {
      column = variable;
      complete_variable(column, row);
    }
    if (!label_column_) return;
    column = *label_column_;
    if (columns_[column].seen != 1)
      fail(ErrorCode::kBadData, "the row has {} in {}",
           columns_[column].seen == 0 ? "no label" : "several labels", quote(text.text));
    row.label = labels_.read(label_);
  } catch (const Error& error) {
    throw at_row(text, column < 0 ? nullptr : &plan_.schema.columns(column), error);
  }
}

void RowParser::keep_cells(Row& row) const {
  for (size_t k = 0; k < plan_.kept.size(); ++k) {
    for (const Cell& cell : cells_) {
      if (cell.column != plan_.kept[k]) continue;
      if (!row.kept[k].empty()) row.kept[k] += ' ';
      row.kept[k] += cell.text;
    }
  }
}

[[gnu::noinline]] void RowParser::parse_cell(const Cell& cell, Row& row) {
  ColumnState& state = columns_[cell.column];
  const auto add_category = [&](std::string_view text) {
    if (!is_missing(text)) row.features.push_back({cell.column, hash_category(text, state.hash)});
  };
  switch (state.role) {
    case Column::LABEL:
      label_ = cell.text;
      break;
    case Column::NUMBERS:
      if (state.seen == state.width)
        fail(ErrorCode::kBadData,
             "{} is one more than the {} numbers that it has in the first rows", quote(cell.text),
             state.width);
      row.numbers[state.first_number + state.seen] = parse_measurement(cell.text);
      break;
    case Column::TEXT:
      add_category(cell.text);
      break;
    case Column::TEXT_LIST:
      for (size_t start = 0, end = 0; start < cell.text.size(); start = end + 1) {
        end = std::min(cell.text.find('|', start), cell.text.size());
        add_category(trim(cell.text.substr(start, end - start)));
      }
      break;
    case Column::IDS:
      if (!is_missing(cell.text))
        row.features.push_back(
            {cell.column, parse_id(cell.text, "; name a column of numbers in --dense")});
      break;
    case Column::WEIGHTED_IDS:
      row.features.push_back(weighted_id(cell));
      break;
    case Column::VARIABLE:
      row.features.push_back(state.holds_ids
                                 ? Row::Feature{cell.column, parse_id(cell.text)}
                                 : Row::Feature{cell.column, 0, parse_value(cell.text)});
      break;
    default:
      break;
  }
  ++state.seen;
}

// Checks that a variable of fixed width has all its values. As in PaddleRec, a slot of floats that
// is absent from the row is filled with zeros.
void RowParser::complete_variable(int column, Row& row) const {
  const ColumnState& state = columns_[column];
  if (state.width == 0 || state.seen == state.width) return;
  if (state.seen != 0 || state.holds_ids)
    fail(ErrorCode::kBadData, "there are {} values, but its variable takes {}", state.seen,
         state.width);
  row.features.insert(row.features.end(), state.width, {column, 0, 0});
}

}  // namespace flotilla
