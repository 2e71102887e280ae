#include "flotilla/trainer/data/formats/csv_header.h"

#include <absl/strings/ascii.h>
#include <algorithm>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/csv_discovery.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/column_profile.h"
#include "flotilla/trainer/data/schema/labels.h"

namespace flotilla {
namespace {

// A line that names some of the needed columns but not all. It may be a header with a mistake.
struct PartialHeader {
  int64_t line_number;
  ColumnOrder order;
};

bool is_valid_label(const Schema& schema, std::string_view text) try {
  LabelReader(schema.label()).read(text);
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

bool has_cell_count(std::span<const std::string_view> cells, size_t count) {
  return cells.size() >= count &&
         std::ranges::all_of(cells.subspan(count), &std::string_view::empty);
}

CsvHeader::CsvHeader(const ReadingPlan& plan, QuotedLineBreaks line_breaks)
    : plan_(plan),
      line_breaks_(line_breaks),
      delimiter_(plan.schema.delimiter().empty() ? "," : plan.schema.delimiter()),
      order_(plan) {}

void CsvHeader::read(LineReader& lines, const std::vector<FolderCell>& folder_cells) {
  folder_cells_ = folder_cells;
  order_ = ColumnOrder(plan_, folder_cells);
  // A line with this many column names is taken for a header. Rows with labels can demand more,
  // because a header that is mistaken for a row then shows as a bad label.
  const size_t min_names = plan_.labelled ? 2 : 1;
  // If a file may lack every column, its header must still name one.
  const bool are_all_optional =
      order_.needed_count() != 0 && ColumnOrder(plan_, {}, {}).missing_names().empty();
  std::optional<PartialHeader> best;
  bool is_empty = true;
  LineReader preview = lines.preview();
  while (const std::optional<std::string_view> line = preview.next()) {
    if (trim(*line).empty()) continue;
    is_empty = false;
    for (const std::string& delimiter : candidate_delimiters(*line, delimiter_)) {
      CellSplitter splitter(delimiter);
      std::span<const std::string_view> names = splitter.split(*line);
      while (!names.empty() && names.back().empty()) names = names.first(names.size() - 1);
      const ColumnOrder order(plan_, folder_cells, names);
      if (order.missing_names().empty() && (!are_all_optional || order.needed_count() != 0)) {
        order.expect_complete(describe_line(lines.name(), preview.line_number()));
        order_ = order;
        delimiter_ = delimiter;
        remember(*line, names);
        while (lines.line_number() < preview.line_number()) lines.next();
        has_row_names_ = have_row_names(lines.preview(), delimiter, names.size());
        if (has_row_names_) order_.skip_first_cell();
        return;
      }
      if (order.needed_count() > (best ? best->order.needed_count() : 0))
        best = PartialHeader{preview.line_number(), order};
    }
    const bool is_nearly_a_header =
        best && best->order.needed_count() >= std::max(min_names, order_.needed_count() / 2);
    if (is_nearly_a_header) break;
    const std::string first_row(*line);
    if (!plan_.schema.has_header() && match_first_row(first_row, preview)) {
      order_.expect_complete("--columns");
      expect_row(first_row, preview.preview(1));
      return;
    }
  }
  // No line is a whole header. Report the columns that the best one lacks.
  if (best && (plan_.schema.has_header() || best->order.needed_count() >= min_names))
    best->order.expect_complete(describe_line(lines.name(), best->line_number));
  if (is_empty) return;
  if (plan_.schema.has_header()) {
    fail(ErrorCode::kBadData,
         "{} has no header that names {}; if it has none at all, pass --no-header or --columns",
         quote(lines.name()),
         are_all_optional ? "any of " + column_list(plan_.schema)
                          : quote_some(ColumnOrder(plan_, folder_cells, {}).missing_names()));
  }
  order_.expect_complete("--columns");
}

bool CsvHeader::is_repeated_by(std::string_view line, const LineReader& lines) const {
  if (line == line_) return true;
  const auto occurs = [&](const std::string& name) { return line.find(name) != line.npos; };
  if (distinctive_names_.size() < 2 || !std::ranges::all_of(distinctive_names_, occurs))
    return false;
  CellSplitter splitter(delimiter_);
  ColumnOrder order(plan_, folder_cells_, splitter.split(line));
  if (!order.missing_names().empty()) return false;
  if (has_row_names_) order.skip_first_cell();
  if (order.columns() == order_.columns()) return true;
  fail(ErrorCode::kBadData,
       "{}: here is a second header, with the columns in other places; give the files that were "
       "joined one by one",
       describe_line(lines.name(), lines.line_number()));
}

void CsvHeader::remember(std::string_view line, std::span<const std::string_view> names) {
  line_ = line;
  for (size_t i = 0; i < names.size(); ++i) {
    const int column = order_.columns()[i];
    const bool is_needed = column != ColumnOrder::kNoColumn && plan_.needs(column);
    if (is_needed && !parse_number<double>(names[i])) distinctive_names_.emplace_back(names[i]);
  }
  std::ranges::sort(distinctive_names_, std::greater(), &std::string::size);
}

// A header whose names are not the columns' would be scored as a row. It shows by having only
// words, of which training knows none, where the next row has a label or values that training
// knows.
void CsvHeader::expect_row(std::string_view line, LineReader following_lines) const {
  const int64_t line_number = following_lines.line_number();
  std::optional<std::string_view> next = following_lines.next();
  while (next && next->empty()) next = following_lines.next();
  CellSplitter splitter(delimiter_);
  CellSplitter next_splitter(delimiter_);
  const std::span<const std::string_view> cells = splitter.split(line);
  const std::span<const std::string_view> next_cells = next_splitter.split(next.value_or(""));
  if (plan_.labelled || cells.size() < order_.size() || next_cells.size() < order_.size()) return;
  int signs = 0;
  for (size_t i = 0; i < order_.size(); ++i) {
    if (order_.columns()[i] == ColumnOrder::kNoColumn) continue;
    const Column& column = plan_.schema.columns(order_.columns()[i]);
    if (column.role() == Column::IGNORED) continue;
    const ColumnProfile& profile = column.profile();
    if (is_missing(cells[i]) || absl::ascii_isdigit(cells[i].front()) ||
        has_value(profile, cells[i]) == true)
      return;
    const bool had_digits = profile.items() != 0 && profile.with_digits() == profile.items();
    if (column.role() == Column::LABEL) {
      if (!is_valid_label(plan_.schema, cells[i]) && is_valid_label(plan_.schema, next_cells[i]))
        signs += 2;
    } else if (had_digits) {
      const auto has_digit = [](auto text) {
        return std::ranges::any_of(text, absl::ascii_isdigit);
      };
      if (!has_digit(cells[i]) && has_digit(next_cells[i])) signs += 2;
    } else if (has_value(profile, cells[i]) == false && has_value(profile, next_cells[i]) == true) {
      ++signs;
    }
  }
  if (signs < 2) return;
  fail(ErrorCode::kBadData,
       "{}: {} looks like a header, but its names are not the model's, {}; rename them, or remove "
       "the line",
       describe_line(following_lines.name(), line_number), quote(line), column_list(plan_.schema));
}

// In a file without a header, the first row with the right number of cells decides the delimiter,
// and whether the rows have labels. Returns whether `line` starts such a row.
bool CsvHeader::match_first_row(std::string_view line, LineReader& following_lines) {
  std::vector<ColumnOrder> orders = {order_};
  if (const std::optional<ColumnOrder> shorter = order_.without_label()) orders.push_back(*shorter);
  for (const ColumnOrder& order : orders) {
    for (const std::string& delimiter : candidate_delimiters(line, delimiter_)) {
      CellSplitter splitter(delimiter);
      std::string row(line);
      if (line_breaks_ == QuotedLineBreaks::kInCell) {
        LineReader rest = following_lines.preview();
        complete_quoted_row(row, rest, splitter);
      }
      std::span<const std::string_view> cells = splitter.split(row);
      // The line's quote may be a stray one.
      if (row.size() != line.size() && !has_cell_count(cells, order.size()))
        cells = splitter.split(line);
      if (!has_cell_count(cells, order.size()) || is_unlabelled_with_spare_delimiter(cells, order))
        continue;
      order_ = order;
      delimiter_ = delimiter;
      return true;
    }
  }
  return false;
}

// A row with no label and a spare delimiter at its end has as many cells as a row with a label. The
// cell in the label's place tells the two apart.
bool CsvHeader::is_unlabelled_with_spare_delimiter(std::span<const std::string_view> cells,
                                                   const ColumnOrder& order) const {
  if (!order.without_label() || !cells[order.size() - 1].empty()) return false;
  const auto at = std::ranges::find(order.columns(), label_column(plan_.schema).value_or(0));
  const std::string_view label = cells[at - order.columns().begin()];
  return !is_missing(label) && !is_valid_label(plan_.schema, label);
}

}  // namespace flotilla
