#include "flotilla/trainer/data/formats/csv_discovery.h"

#include <algorithm>
#include <set>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"

namespace flotilla {
namespace {

using CellTexts = std::vector<std::string>;

constexpr const char* kHiveDelimiter = "\x01";

// The first rows of a file, as one candidate delimiter splits them. Blank rows are left out.
struct CsvPreview {
  CsvPreview(std::string candidate, LineReader lines) : delimiter(std::move(candidate)) {
    CellSplitter splitter(delimiter);
    while (const std::optional<std::string_view> line = lines.next()) {
      std::string row(*line);
      // The quote may be a stray one, so the row counts as it stands.
      if (LineReader rest = lines.preview(); complete_quoted_row(row, rest, splitter)) {
        while (lines.line_number() < rest.line_number()) lines.next();
      } else {
        row.resize(std::min(row.find('\n'), row.size()));
      }
      const std::span<const std::string_view> cells = splitter.split(row);
      if (!std::ranges::all_of(cells, &std::string_view::empty))
        rows.emplace_back(cells.begin(), cells.end());
    }
  }

  // The middle row stands for the data, because the first rows may be a title.
  size_t typical_width() const { return rows[rows.size() / 2].size(); }

  // The right delimiter splits the most rows into the same number of cells. Spaces are common
  // within cells, so they must do much better than the rest.
  ptrdiff_t fit() const {
    if (typical_width() < 2) return 0;
    const ptrdiff_t alike = std::ranges::count(rows, typical_width(), &CellTexts::size);
    return delimiter == Delimiter::kSpaces ? alike : 2 * alike;
  }

  std::string delimiter;
  std::vector<CellTexts> rows;
};

// Previews the first file that is not empty with each delimiter that it could have. The likeliest
// preview is first.
std::vector<CsvPreview> preview_first_file(const DataFiles& files, const SchemaOptions& options) {
  for (const std::string& path : files.paths) {
    LineReader lines(open_in_format(path, files, options.format), display_name(path));
    std::string start;
    for (LineReader first = lines.preview(); const auto line = first.next();) start += *line;
    std::vector<std::string> delimiters = {kHiveDelimiter, "\t", ";", ",", "|", "::"};
    if (start.find(kHiveDelimiter) != start.npos) delimiters.resize(1);
    if (options.layout.delimiter) delimiters = {options.layout.delimiter->text};
    if (!options.layout.delimiter || delimiters.front() == " ")
      delimiters.emplace_back(Delimiter::kSpaces);
    if (delimiters.size() > 2) delimiters.erase(delimiters.begin());

    std::vector<CsvPreview> previews;
    for (const std::string& delimiter : delimiters) {
      CsvPreview preview(delimiter, lines.preview());
      const bool is_padded = delimiter == " " && trim(start).find("   ") != start.npos &&
                             preview.fit() < 2 * std::ssize(preview.rows);
      if (!preview.rows.empty() && !is_padded) previews.push_back(std::move(preview));
    }
    std::ranges::stable_sort(previews, std::greater(), &CsvPreview::fit);
    // Any title would pass for a header with spaces between its names.
    if (previews.size() > 1 && previews.front().delimiter != Delimiter::kSpaces)
      std::erase_if(previews, [](const auto& one) { return one.delimiter == Delimiter::kSpaces; });
    if (!previews.empty()) return previews;
  }
  fail_no_rows(files);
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
std::pair<std::string, CellTexts> find_header(const std::vector<CsvPreview>& previews,
                                              const SchemaOptions& options) {
  for (const CsvPreview& preview : previews) {
    for (const CellTexts& row : preview.rows) {
      const bool is_title = preview.delimiter == Delimiter::kSpaces &&
                            row.size() != preview.typical_width() &&
                            row.size() + 1 != preview.typical_width();
      if (!is_title && is_header_with_label(row, options)) return {preview.delimiter, row};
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

}  // namespace

void discover_csv_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  const FileLayout& layout = options.layout;
  std::string delimiter = options.format == "tsv" ? "\t" : ",";
  if (layout.delimiter) delimiter = checked_delimiter(*layout.delimiter);
  CellTexts names = layout.columns;
  if (names.empty()) {
    const std::vector<CsvPreview> previews = preview_first_file(files, options);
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

std::vector<std::string> candidate_delimiters(std::string_view line, const std::string& preferred) {
  if (line.find(kHiveDelimiter) != line.npos) return {kHiveDelimiter};
  std::vector<std::string> all;
  if (!preferred.empty()) all.push_back(preferred);
  for (const char* usual : {"\t", ";", ",", "|", "::"}) {
    if (usual != preferred && line.find(usual) != line.npos) all.emplace_back(usual);
  }
  // A line that has one of the others is not split at its spaces. But that may be the first line of
  // a row, and lack the row's delimiter.
  if (line.find_first_of("\t;,") == line.npos) all.emplace_back(Delimiter::kSpaces);
  if (line.find('"') != line.npos) all.insert(all.end(), {"\t", ";", ",", "|"});
  return all;
}

bool is_whole_row_with_escapes(std::string_view line, LineReader& lines, CellSplitter& splitter) {
  if (line.find("\\\"") == line.npos || !splitter.closes_with_escapes(line)) return false;
  LineReader below = lines.preview();
  while (const std::optional<std::string_view> next = below.next()) {
    const CellSplitter::Quotes quotes = splitter.scan_continuation(*next);
    if (quotes != CellSplitter::Quotes::kOpen) return quotes == CellSplitter::Quotes::kMalformed;
  }
  return true;
}

bool complete_quoted_row(std::string& row, LineReader& lines, CellSplitter& splitter) {
  if (is_whole_row_with_escapes(row, lines, splitter)) return true;
  while (splitter.scan(row) == CellSplitter::Quotes::kOpen) {
    const std::optional<std::string_view> line = lines.next();
    if (!line) return false;
    (row += '\n') += *line;
  }
  return true;
}

// A decimal comma also gives every row a cell too many, but its first cells do not count up.
bool have_row_names(LineReader rows, const std::string& delimiter, size_t header_names) {
  CellSplitter splitter(delimiter);
  std::set<std::string> names;
  bool are_quoted = true;
  bool are_rising = true;
  bool has_last_cell = false;
  int64_t previous = -1;
  while (const std::optional<std::string_view> line = rows.next()) {
    std::string row(*line);
    if (trim(row).empty()) continue;
    if (!complete_quoted_row(row, rows, splitter)) break;
    const std::span<const std::string_view> cells = splitter.split(row);
    if (cells.size() != header_names + 1 || !names.emplace(cells.front()).second) return false;
    const int64_t number = parse_number<int64_t>(cells.front()).value_or(-1);
    are_quoted = are_quoted && row.starts_with('"');
    are_rising = are_rising && std::exchange(previous, number) < number;
    has_last_cell = has_last_cell || !cells.back().empty();
  }
  return has_last_cell && (are_quoted || (are_rising && names.size() >= 3));
}

}  // namespace flotilla
