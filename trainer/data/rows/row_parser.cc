#include "flotilla/trainer/data/rows/row_parser.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/rows/row_profiler.h"

namespace flotilla {
namespace {

// A pair whose value is missing is left out.
void add_weighted_id(const Cell& cell, Row& row) {
  const size_t colon = cell.text.find(':');
  if (colon == std::string_view::npos || cell.text.find(':', colon + 1) != std::string_view::npos) {
    fail(ErrorCode::kBadData, "{} is not id:value{}", quote(cell.text),
         colon == std::string_view::npos ? "" : "; libFFM's field:id:value is not read");
  }
  const int64_t id = parse_id(cell.text.substr(0, colon));
  const std::string_view value = cell.text.substr(colon + 1);
  if (value.empty() || !is_missing(value))
    row.features.push_back({cell.column, id, parse_value(value)});
}

}  // namespace

RowParser::RowParser(const ReadingPlan& plan, LabelRule label_rule)
    : plan_(plan),
      label_columns_(plan.labelled ? label_columns(plan.schema) : std::vector<int>()),
      label_rule_(std::move(label_rule)),
      label_texts_(label_columns_.size()) {
  for (int i = 0; i == 0 || i < std::ssize(label_columns_); ++i)
    label_readers_.emplace_back(label_rules(plan.schema, i));
  for (const Column& column : plan.schema.columns()) {
    if (column.role() == Column::VARIABLE || column.vector_size() != 0)
      fixed_columns_.push_back(static_cast<int>(columns_.size()));
    const bool is_weight = column.is_weight() && plan.labelled;
    if (is_weight && !plan.schema.weights_are_optional())
      required_weight_ = static_cast<int>(columns_.size());
    columns_.push_back({column.role(), column.width(), number_count_,
                        hash_text(column_key(column.name())), column.dtype() == "int64",
                        column.vector_size(), is_weight});
    spellings_.emplace_back(plan.schema.version(), column.true_text(), column.false_text());
    if (column.role() == Column::NUMBERS) number_count_ += column.width();
  }
}

// The fast path for the usual categories and numbers. Returns false if the cell needs parse_cell.
inline bool RowParser::parse_plain_cell(const Cell& cell, Row& row) {
  ColumnState& state = columns_[cell.column];
  if (state.role == Column::TEXT) {
    if (!cell.is_text() || !is_plain_category(cell.text) || listener_) return false;
    const uint64_t id = needs_category_ids_ ? hash_text(cell.text, state.hash) : 0;
    row.features.emplace_back(cell.column, static_cast<int64_t>(id));
    if (profiler_ != nullptr)
      profiler_->add_category(cell.column, cell.text, cell.kind == Cell::Kind::kText);
    return true;
  }
  if (state.role != Column::NUMBERS || state.seen >= state.width) return false;
  double& number = row.numbers[state.first_number + state.seen];
  if (cell.is_number() && std::abs(cell.number()) <= FLT_MAX) {
    number = cell.number();
  } else if (!cell.is_text() || !read_plain_count(cell.text, number)) {
    return false;
  }
  ++state.seen;
  return true;
}

[[gnu::flatten]] void RowParser::parse(const RawRow& raw, Row& row) {
  cells_.clear();
  row.kept.assign(plan_.kept.size(), {});
  row.numbers.assign(number_count_, NAN);
  row.features.clear();
  row.later_labels.clear();
  row.weight = 1;
  for (ColumnState& state : columns_) state.seen = 0;

  int column = -1;  // The column that an error would be about.
  try {
    raw.format->split(raw.text, cells_);
    add_folder_cells(*raw.format);
    if (!plan_.kept.empty()) keep_cells(row);
    for (const Cell& cell : cells_) {
      if (parse_plain_cell(cell, row)) continue;
      column = cell.column;
      parse_cell(cell, row);
    }
    for (const int fixed : fixed_columns_) {
      column = fixed;
      complete_column(column, row);
    }
    if (required_weight_ && columns_[*required_weight_].seen == 0) {
      column = *required_weight_;
      fail(ErrorCode::kBadData, "the row has no weight");
    }
    for (int position = 0; position < std::ssize(label_columns_); ++position) {
      column = label_columns_[position];
      (position == 0 ? row.label : row.later_labels.emplace_back()) = read_label(position, raw);
    }
  } catch (const Error& error) {
    if (profiler_ != nullptr) profiler_->drop_row();
    fail(error.code(), "{}{}: {}", raw.format->locate(raw.line),
         column < 0 ? "" : ", column " + quote(plan_.schema.columns(column).name()), error.what());
  }
  if (profiler_ != nullptr) profiler_->end_row(row);
}

double RowParser::read_label(int position, const RawRow& raw) {
  if (const int64_t seen = columns_[label_columns_[position]].seen; seen != 1)
    fail(ErrorCode::kBadData, "the row has {} in {}", seen == 0 ? "no label" : "several labels",
         raw.format->show(raw.text));
  const std::string& text = label_texts_[position];
  return label_rule_ ? label_rule_(text, position) : label_readers_[position].read(text);
}

void RowParser::parse_weight(const Cell& cell, Row& row) {
  // Sums of larger weights' products would leave float32's range.
  constexpr double kLargestWeight = 1e15;
  if (cell.kind != Cell::Kind::kWeight && ++columns_[cell.column].seen > 1)
    fail(ErrorCode::kBadData, "the row has several weights");
  const std::string text(cell.kind == Cell::Kind::kWeight ? cell.text : text_of(cell));
  if (is_missing(text)) fail(ErrorCode::kBadData, "the weight {} is a missing value", quote(text));
  row.weight = parse_value(text);
  if (row.weight < 0 || row.weight > kLargestWeight)
    fail(ErrorCode::kBadData, "the weight {} is not from 0 to {:g}", quote(text), kLargestWeight);
}

// If the file has such a column itself, its own value counts.
void RowParser::add_folder_cells(const Format& format) {
  for (const FolderCell& cell : format.folder_cells()) {
    if (std::ranges::find(cells_, cell.column, &Cell::column) == cells_.end())
      cells_.emplace_back(cell.column, cell.text);
  }
}

[[gnu::noinline]] void RowParser::keep_cells(Row& row) const {
  for (size_t k = 0; k < plan_.kept.size(); ++k) {
    for (const Cell& cell : cells_) {
      if (cell.column != plan_.kept[k] || cell.kind == Cell::Kind::kWeight) continue;
      if (!row.kept[k].empty()) row.kept[k] += ' ';
      row.kept[k] += text_of(cell);
    }
  }
}

[[gnu::noinline]] void RowParser::parse_cell(const Cell& cell, Row& row) {
  const ColumnState& state = columns_[cell.column];
  if (state.is_weight || cell.kind == Cell::Kind::kWeight) {
    parse_weight(cell, row);
    return;
  }
  if (state.role == Column::IGNORED) return;
  if (state.role == Column::NUMBERS || state.vector_size != 0) {
    if (cell.kind != Cell::Kind::kText || !is_bracketed_list(cell.text)) {
      parse_numbers(cell, row);
      return;
    }
    for (const Cell& element : vectors_.cells_of(cell)) parse_numbers(element, row);
  } else if (cell.is_text()) {
    parse_text(cell, row);
  } else if (cell.is_number()) {
    parse_text({cell.column, text_of(cell), Cell::Kind::kItem}, row);
  } else {
    fail(ErrorCode::kBadData, "it holds vectors, which can only be read as numbers");
  }
}

void RowParser::parse_text(const Cell& cell, Row& row) {
  ColumnState& state = columns_[cell.column];
  switch (state.role) {
    case Column::LABEL:
      for (size_t i = 0; i < label_columns_.size(); ++i) {
        if (label_columns_[i] == cell.column) label_texts_[i] = cell.text;
      }
      break;
    case Column::IDS:
      if (!is_missing(cell.text))
        row.features.push_back(
            {cell.column, parse_id(cell.text, "; name a column of numbers in --dense")});
      break;
    case Column::WEIGHTED_IDS:
      add_weighted_id(cell, row);
      break;
    case Column::VARIABLE:
      row.features.push_back(state.holds_ids
                                 ? Row::Feature{cell.column, parse_id(cell.text)}
                                 : Row::Feature{cell.column, 0, parse_value(cell.text)});
      break;
    default:
      parse_categories(cell, row);
      break;
  }
  ++state.seen;
}

void RowParser::parse_categories(const Cell& cell, Row& row) {
  const ColumnState& state = columns_[cell.column];
  const bool is_plain_cell = cell.kind == Cell::Kind::kText;
  const auto add_category = [&](std::string_view spelt) {
    const std::string_view text = spellings_[cell.column].of(spelt);
    if (text.empty()) return;
    row.features.push_back({cell.column, static_cast<int64_t>(hash_text(text, state.hash))});
    if (listener_) listener_(cell.column, row.features.back().id, text);
    if (profiler_ != nullptr)
      profiler_->add_category(cell.column, text, is_plain_cell && state.role == Column::TEXT);
  };
  if (state.role == Column::TEXT || !is_plain_cell) {
    add_category(trim(cell.text));
    return;
  }
  if (profiler_ != nullptr) profiler_->add_list_signs(cell.column, cell.text);
  const std::string& separator = plan_.schema.columns(cell.column).list_separator();
  std::ranges::for_each(
      plan_.schema.version() == 0
          ? lists_.split_plain(cell.text, '|')
          : lists_.split(trim_all_spaces(cell.text), separator.empty() ? '|' : separator.front()),
      add_category);
}

void RowParser::parse_numbers(const Cell& cell, Row& row) {
  ColumnState& state = columns_[cell.column];
  const int64_t size = state.role == Column::NUMBERS ? state.width : state.vector_size;
  if (cell.kind == Cell::Kind::kVectorSize) {
    if (cell.as<int64_t>() != size) {
      fail(ErrorCode::kBadData, "the vector has the size {}, but the column's is {}",
           cell.as<int64_t>(), size);
    }
    if (state.role == Column::NUMBERS) std::fill_n(&row.numbers[state.first_number], size, 0);
    state.seen = size;
  } else if (cell.kind == Cell::Kind::kEntry) {
    const auto [index, value] = cell.as<Cell::Entry>();
    if (index < 0 || index >= size)
      fail(ErrorCode::kBadData, "a vector of size {} has no index {}", size, index);
    set_element(cell.column, index, value, row);
  } else {
    const double value = cell.is_text() ? parse_measurement(cell.text) : cell.number();
    // One missing value stands for a whole vector.
    if (cell.kind == Cell::Kind::kText && state.vector_size != 0 && std::isnan(value)) return;
    if (state.seen >= size) {
      fail(ErrorCode::kBadData, "{} is one more than the {} numbers that the column has",
           quote(text_of(cell)), size);
    }
    set_element(cell.column, state.seen++, value, row);
  }
}

// All slots share a model's tables, so the index of a sparse vector is hashed as a category is.
void RowParser::set_element(int column, int64_t index, double value, Row& row) const {
  if (std::abs(value) > FLT_MAX)
    fail(ErrorCode::kBadData, "{} is not a finite number within float32's range", value);
  const ColumnState& state = columns_[column];
  if (state.role == Column::NUMBERS) {
    row.numbers[state.first_number + index] = value;
  } else if (value != 0 && !std::isnan(value)) {
    const uint64_t id = hash_text(bytes_of_value(index), state.hash);
    row.features.push_back({column, static_cast<int64_t>(id), value});
  }
}

// Checks that a vector, or a variable of fixed width, has all its values. As in PaddleRec, a
// variable of floats that is absent from the row is filled with zeros.
void RowParser::complete_column(int column, Row& row) const {
  const ColumnState& state = columns_[column];
  if (state.vector_size != 0) {
    if (state.seen == 0 || state.seen == state.vector_size) return;
    fail(ErrorCode::kBadData, "there are {} numbers, but the column's vectors have {}", state.seen,
         state.vector_size);
  }
  if (state.width == 0 || state.seen == state.width) return;
  if (state.seen != 0 || state.holds_ids)
    fail(ErrorCode::kBadData, "there are {} values, but its variable takes {}", state.seen,
         state.width);
  row.features.insert(row.features.end(), state.width, {column, 0, 0});
}

}  // namespace flotilla
