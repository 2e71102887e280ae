#include "flotilla/trainer/data/rows/row_parser.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/plain_cells.h"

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
    if (column.role() == Column::VARIABLE) variables_.push_back(static_cast<int>(rules_.size()));
    rules_.push_back({column.role(), column.width(), number_count_,
                      hash_text(column_key(column.name())), column.dtype() == "int64"});
    if (column.role() == Column::NUMBERS) number_count_ += column.width();
  }
}

inline bool RowParser::parse_plain_cell(const Cell& cell, Row& row) {
  Rule& rule = rules_[cell.column];
  if (int64_t id = 0; rule.role == Column::TEXT && hash_plain_category(cell.text, rule.hash, id)) {
    row.features.emplace_back(cell.column, id);
  } else if (rule.role != Column::NUMBERS || rule.seen == rule.width ||
             !read_plain_count(cell.text, row.numbers[rule.first_number + rule.seen])) {
    return false;
  }
  ++rule.seen;
  return true;
}

[[gnu::flatten]] void RowParser::parse(const TextRow& text, Row& row) {
  cells_.clear();
  row.kept.assign(plan_.kept.size(), {});
  row.numbers.assign(number_count_, NAN);
  row.features.clear();
  for (Rule& rule : rules_) rule.seen = 0;
  int column = -1;
  try {
    text.format->split(text.text, cells_);
    keep_cells(row);
    for (const Cell& cell : cells_) {
      if (parse_plain_cell(cell, row)) continue;
      column = cell.column;
      parse_cell(cell, row);
    }
    for (const int variable : variables_) complete_variable(column = variable, row);
    if (!label_column_) return;
    column = *label_column_;
    if (rules_[column].seen != 1)
      fail(ErrorCode::kBadData, "the row has {} in {}",
           rules_[column].seen == 0 ? "no label" : "several labels", quote(text.text));
    row.label = labels_.read(label_);
  } catch (const Error& error) {
    throw at_row(text, column < 0 ? nullptr : &plan_.schema.columns(column), error);
  }
}

void RowParser::keep_cells(Row& row) const {
  for (size_t k = 0; k < plan_.kept.size(); ++k) {
    for (const Cell& cell : cells_) {
      if (cell.column == plan_.kept[k])
        (row.kept[k] += row.kept[k].empty() ? "" : " ") += cell.text;
    }
  }
}

[[gnu::noinline]] void RowParser::parse_cell(const Cell& cell, Row& row) {
  Rule& rule = rules_[cell.column];
  const auto add_category = [&](std::string_view text) {
    if (!is_missing(text)) row.features.push_back({cell.column, hash_category(text, rule.hash)});
  };
  switch (rule.role) {
    case Column::LABEL:
      label_ = cell.text;
      break;
    case Column::NUMBERS:
      if (rule.seen == rule.width)
        fail(ErrorCode::kBadData,
             "{} is one more than the {} numbers that it has in the first rows", quote(cell.text),
             rule.width);
      row.numbers[rule.first_number + rule.seen] = parse_measurement(cell.text);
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
      row.features.push_back(rule.holds_ids ? Row::Feature{cell.column, parse_id(cell.text)}
                                            : Row::Feature{cell.column, 0, parse_value(cell.text)});
      break;
    default:
      break;
  }
  ++rule.seen;
}

// As in PaddleRec, an absent slot of floats is zeros.
void RowParser::complete_variable(int column, Row& row) const {
  const Rule& rule = rules_[column];
  if (rule.width == 0 || rule.seen == rule.width) return;
  if (rule.seen != 0 || rule.holds_ids)
    fail(ErrorCode::kBadData, "there are {} values, but its variable takes {}", rule.seen,
         rule.width);
  row.features.insert(row.features.end(), rule.width, {column, 0, 0});
}

}  // namespace flotilla
