#include "flotilla/trainer/data/formats/csv_header.h"

#include <algorithm>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/labels.h"

namespace flotilla {
namespace {

using CellTexts = std::vector<std::string>;

// Returns the delimiters to try, in order. `preferred` comes first, unless it is empty.
std::string candidate_delimiters(const std::string& preferred) {
  std::string usual = "\t;,|";
  if (!preferred.empty()) std::erase(usual, preferred.front());
  return preferred.substr(0, 1) + usual;
}

// Appends lines to `row` while a quoted cell is open. Returns false if the lines run out first.
bool complete_quoted_row(std::string& row, LineReader& lines, CellSplitter& splitter) {
  while (splitter.scan(row) == CellSplitter::Quotes::kOpen) {
    const std::optional<std::string_view> line = lines.next();
    if (!line) return false;
    (row += '\n') += *line;
  }
  return true;
}

// The first rows of a file, as one candidate delimiter splits them. Blank rows are left out.
struct CsvPreview {
  CsvPreview(char candidate, LineReader lines) : delimiter(candidate) {
    CellSplitter splitter(delimiter);
    while (const std::optional<std::string_view> line = lines.next()) {
      std::string row(*line);
      if (!complete_quoted_row(row, lines, splitter)) break;
      const std::span<const std::string_view> cells = splitter.split(row);
      if (!std::ranges::all_of(cells, &std::string_view::empty))
        rows.emplace_back(cells.begin(), cells.end());
    }
  }

  // The middle row stands for the data, because the first rows may be a title.
  size_t typical_width() const { return rows[rows.size() / 2].size(); }

  // The right delimiter splits the most rows into the same number of cells.
  ptrdiff_t consistent_rows() const {
    return typical_width() < 2 ? 0 : std::ranges::count(rows, typical_width(), &CellTexts::size);
  }

  char delimiter;
  std::vector<CellTexts> rows;
};

// Previews the first file that is not empty with each delimiter. The likeliest preview is first.
std::vector<CsvPreview> preview_first_file(const DataFiles& files, const std::string& delimiters) {
  for (const std::string& path : files.paths) {
    LineReader lines(std::make_unique<ByteStream>(path, files));
    std::vector<CsvPreview> previews;
    for (const char delimiter : delimiters) previews.emplace_back(delimiter, lines.preview());
    std::erase_if(previews, [](const CsvPreview& preview) { return preview.rows.empty(); });
    std::ranges::stable_sort(previews, std::greater(), &CsvPreview::consistent_rows);
    if (!previews.empty()) return previews;
  }
  fail(ErrorCode::kBadData, "the data has no rows, so its columns are unknown");
}

// Returns whether the row names the label and at least one other column.
bool is_header_with_label(const CellTexts& row, const SchemaOptions& options) {
  Schema candidate;
  for (const std::string& name : row) candidate.add_columns()->set_name(name);
  const ptrdiff_t name_count = std::ssize(row) - std::ranges::count(row, "");
  return name_count >= 2 &&
         std::ranges::any_of(label_names(options), [&](const std::string& label) {
           return !columns_matching(candidate, label).empty();
         });
}

// Returns the delimiter and the names of the header, which is the first row that names the label.
// Whatever stands above that row is a title.
std::pair<char, CellTexts> find_header(const std::vector<CsvPreview>& previews,
                                       const SchemaOptions& options) {
  for (const CsvPreview& preview : previews) {
    for (const CellTexts& row : preview.rows) {
      if (is_header_with_label(row, options)) return {preview.delimiter, row};
    }
  }
  const CsvPreview& likeliest = previews.front();
  const CellTexts& first =
      *std::ranges::find(likeliest.rows, likeliest.typical_width(), &CellTexts::size);
  fail(ErrorCode::kConfiguration,
       "{}; the first row has {}. If that is not a header, pass --columns or --no-header{}",
       options.label.empty() ? "say which column is the label, with --label"
                             : "no header has a column " + quote(options.label) + " for --label",
       quote_some(first), first.size() == 1 ? ", and if it is several cells, --delimiter" : "");
}

// A line that names some of the needed columns but not all. It may be a header with a mistake.
struct PartialHeader {
  int64_t line_number;
  ColumnOrder order;
};

}  // namespace

void discover_csv_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  const FileLayout& layout = options.layout;
  std::string delimiter = options.format == "tsv" ? "\t" : ",";
  if (layout.delimiter) delimiter = checked_delimiter(*layout.delimiter);
  CellTexts names = layout.columns;
  if (names.empty()) {
    const std::vector<CsvPreview> previews =
        preview_first_file(files, layout.delimiter ? delimiter : candidate_delimiters(""));
    if (layout.no_header) {
      delimiter = previews.front().delimiter;
      for (size_t i = 0; i < previews.front().typical_width(); ++i)
        names.push_back(fmt::format("c{}", i));
    } else {
      std::tie(delimiter, names) = find_header(previews, options);
      while (names.back().empty()) names.pop_back();
      schema.set_has_header(true);
    }
  }
  schema.set_delimiter(delimiter);
  // A column with no name, such as a data frame's index, cannot be matched later.
  for (const std::string& name : names)
    add_column(schema, name, trim(name).empty() ? Column::IGNORED : Column::TEXT);
}

bool has_cell_count(std::span<const std::string_view> cells, size_t count) {
  return cells.size() >= count &&
         std::ranges::all_of(cells.subspan(count), &std::string_view::empty);
}

CsvHeader::CsvHeader(const ReadingPlan& plan, QuotedLineBreaks line_breaks)
    : plan_(plan),
      line_breaks_(line_breaks),
      candidate_delimiters_(candidate_delimiters(plan.schema.delimiter())),
      delimiter_(candidate_delimiters_.front()),
      order_(plan) {}

void CsvHeader::read(LineReader& lines) {
  // A line with this many column names is taken for a header. Rows with labels can demand more,
  // because a header that is mistaken for a row then shows as a bad label.
  const size_t min_names = plan_.labelled ? 2 : 1;
  std::optional<PartialHeader> best;
  bool is_empty = true;
  LineReader preview = lines.preview();
  while (const std::optional<std::string_view> line = preview.next()) {
    if (trim(*line).empty()) continue;
    is_empty = false;
    for (const char delimiter : candidate_delimiters_) {
      CellSplitter splitter(delimiter);
      std::span<const std::string_view> names = splitter.split(*line);
      while (!names.empty() && names.back().empty()) names = names.first(names.size() - 1);
      const ColumnOrder order(plan_, names);
      if (order.missing_names().empty()) {
        order.expect_complete(describe_line(lines.name(), preview.line_number()));
        order_ = order;
        delimiter_ = delimiter;
        remember(*line, names);
        while (lines.line_number() < preview.line_number()) lines.next();
        return;
      }
      if (order.needed_count() > (best ? best->order.needed_count() : 0))
        best = PartialHeader{preview.line_number(), order};
    }
    const bool is_nearly_a_header =
        best && best->order.needed_count() >= std::max(min_names, order_.needed_count() / 2);
    if (is_nearly_a_header) break;
    if (!plan_.schema.has_header() && match_first_row(*line, preview)) {
      order_.expect_complete("--columns");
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
         quote(lines.name()), quote_some(ColumnOrder(plan_, {}).missing_names()));
  }
  order_.expect_complete("--columns");
}

bool CsvHeader::is_repeated_by(std::string_view line, const LineReader& lines) const {
  if (line == line_) return true;
  const auto occurs = [&](const std::string& name) { return line.find(name) != line.npos; };
  if (distinctive_names_.size() < 2 || !std::ranges::all_of(distinctive_names_, occurs))
    return false;
  CellSplitter splitter(delimiter_);
  const ColumnOrder order(plan_, splitter.split(line));
  if (!order.missing_names().empty()) return false;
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

// In a file without a header, the first row with the right number of cells decides the delimiter,
// and whether the rows have labels. Returns whether `line` starts such a row.
bool CsvHeader::match_first_row(std::string_view line, LineReader& following_lines) {
  std::vector<ColumnOrder> orders = {order_};
  if (const std::optional<ColumnOrder> shorter = order_.without_label()) orders.push_back(*shorter);
  for (const ColumnOrder& order : orders) {
    for (const char delimiter : candidate_delimiters_) {
      CellSplitter splitter(delimiter);
      std::string row(line);
      if (line_breaks_ == QuotedLineBreaks::kInCell) {
        LineReader rest = following_lines.preview();
        complete_quoted_row(row, rest, splitter);
      }
      const std::span<const std::string_view> cells = splitter.split(row);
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
  try {
    if (!is_missing(label)) LabelReader(plan_.schema.label()).read(label);
  } catch (const Error&) {
    return true;
  }
  return false;
}

}  // namespace flotilla
