// The formats csv and tsv, whose rows are cells with a delimiter between them. csv_header.h reads
// what stands above the rows.
#include "flotilla/trainer/data/formats/csv_format.h"

#include <algorithm>
#include <utility>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/csv_discovery.h"

namespace flotilla {
namespace {

class CsvFormat : public Format {
 public:
  CsvFormat(const ReadingPlan& plan, QuotedLineBreaks line_breaks)
      : line_breaks_(line_breaks), header_(plan, line_breaks), splitter_(header_.delimiter()) {}

  void read_head(LineReader& lines) override {
    header_.read(lines, folder_cells());
    splitter_ = CellSplitter(header_.delimiter());
  }

  std::optional<RowText> next_row(LineReader& lines) override {
    while (const std::optional<std::string_view> line = lines.next()) {
      if (is_blank(*line) || header_.is_repeated_by(*line, lines)) continue;
      const int64_t number = lines.line_number();
      const bool continues = line_breaks_ == QuotedLineBreaks::kInCell &&
                             splitter_.scan(*line) == CellSplitter::Quotes::kOpen;
      return RowText{continues ? join_lines(*line, lines) : *line, number};
    }
    return std::nullopt;
  }

  std::unique_ptr<Format> clone() const override { return std::make_unique<CsvFormat>(*this); }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    std::span<const std::string_view> texts = splitter_.split(row);
    if (const size_t count = texts.size(); !has_cell_count(texts, order().size())) {
      // Two stray quotes may have joined some cells.
      if (may_have_plain_quotes()) texts = splitter_.split_at_every_delimiter(row);
      if (!has_cell_count(texts, order().size())) fail_cell_count(row, count);
    }
    const std::string_view* text = texts.data();
    for (const int column : order().columns()) {
      if (column != ColumnOrder::kNoColumn) cells.emplace_back(column, *text);
      ++text;
    }
  }

 private:
  const ColumnOrder& order() const { return header_.order(); }

  // Most programs that write tabs, Hive's delimiter or a long one never quote a cell.
  bool may_have_plain_quotes() const {
    const std::string& delimiter = splitter_.delimiter();
    return delimiter.front() < ' ' || (delimiter.size() > 1 && delimiter != Delimiter::kSpaces);
  }

  // Returns whether two lines each have a row's cells, with a number in the same place. A line from
  // within a quoted cell very seldom does.
  bool are_both_rows(std::string_view first, std::string_view second) const {
    constexpr size_t kTellingCells = 5;
    CellSplitter first_splitter(splitter_.delimiter());
    CellSplitter second_splitter(splitter_.delimiter());
    const auto firsts = first_splitter.split_at_every_delimiter(first);
    const auto seconds = second_splitter.split_at_every_delimiter(second);
    if (firsts.size() != order().size() || seconds.size() != order().size()) return false;
    for (size_t i = 0; i < firsts.size(); ++i) {
      if (parse_number<double>(firsts[i]) && parse_number<double>(seconds[i])) return true;
    }
    return may_have_plain_quotes() && firsts.size() >= kTellingCells;
  }

  // Returns whether the quote that `joined_` leaves open is just a character of its cell.
  bool is_plain_quote(LineReader& lines) {
    if (!may_have_plain_quotes()) return false;
    LineReader ahead = lines.preview(1);
    while (const std::optional<std::string_view> line = ahead.next()) {
      if (!line->empty()) return are_both_rows(joined_, *line);
    }
    return splitter_.split_at_every_delimiter(joined_).size() == order().size();
  }

  // A line of empty cells is blank, unless it can be a row to predict with every value missing.
  bool is_blank(std::string_view line) {
    const std::string& delimiter = splitter_.delimiter();
    const auto is_filler = [&](char c) {
      return c == delimiter.front() || c == delimiter.back() || c == '"' || is_space(c);
    };
    if (!std::ranges::all_of(line, is_filler)) return false;
    if (order().size() == 1) return trim(line).empty();
    return order().has_label() || !has_cell_count(splitter_.split(line), order().size());
  }

  // Returns the row that starts with `first`, which ends inside a quoted cell. If the quote does
  // not close properly, nothing tells where the row was meant to end. So the error is thrown here,
  // where it cannot be skipped as a bad row.
  std::string_view join_lines(std::string_view first, LineReader& lines) {
    joined_ = first;
    if (is_whole_row_with_escapes(joined_, lines, splitter_) || is_plain_quote(lines))
      return joined_;
    const std::string where = describe_line(lines.name(), lines.line_number());
    // Two stray quotes can enclose whole rows. Lines that each have a row's number of delimiters
    // are taken for such rows if they have at least this many delimiters in all, or a number in the
    // same place.
    constexpr size_t kSuspiciousDelimiters = 6;
    constexpr const char* kRemedy =
        R"(if quotes are plain text here, drop them with --pipe-command "tr -d '\"'")";
    const size_t delimiters = order().size() - 1;
    const auto looks_like_a_row = [&](std::string_view line) {
      return splitter_.split_at_every_delimiter(line).size() == order().size();
    };
    bool all_look_like_rows = looks_like_a_row(joined_);
    const size_t first_size = joined_.size();
    size_t line_count = 1;
    while (const std::optional<std::string_view> line = lines.next()) {
      (joined_ += '\n') += *line;
      if (joined_.size() > kLongestLine)
        fail(ErrorCode::kBadData,
             "{}: a quote opens here and is not closed within the limit of {} MiB", where,
             kLongestLine >> 20);
      const CellSplitter::Quotes quotes = splitter_.scan_continuation(*line);
      if (quotes == CellSplitter::Quotes::kMalformed) break;
      if (!line->empty()) {
        all_look_like_rows = all_look_like_rows && looks_like_a_row(*line);
        ++line_count;
      }
      if (quotes == CellSplitter::Quotes::kOpen) continue;
      if (!all_look_like_rows || (line_count * delimiters < kSuspiciousDelimiters &&
                                  !are_both_rows(joined_.substr(0, first_size), *line)))
        return joined_;
      fail(ErrorCode::kBadData,
           "{}: a quote opens here and closes on line {}, but each of those lines looks like a row "
           "of its own; {}",
           where, lines.line_number(), kRemedy);
    }
    fail(ErrorCode::kBadData, "{}: a quote opens here and is never properly closed; {}", where,
         kRemedy);
  }

  [[noreturn]] void fail_cell_count(std::string_view row, size_t count) const {
    const char* hint = "";
    if (count + 1 == order().size() && order().has_label() && !header_.was_found())
      hint = "; it may lack its label";
    if (count > order().size() && splitter_.delimiter() == ",")
      hint = "; a cell with a comma in it needs quotes, and a number cannot have a decimal comma";
    if (count == 1) hint = "; if something else is between them, name it with --delimiter";
    fail(ErrorCode::kBadData,
         "there should be {} cells with {} between them, but there are {} in {}{}", order().size(),
         quote(splitter_.delimiter()), count, quote(row), hint);
  }

  QuotedLineBreaks line_breaks_;
  CsvHeader header_;
  CellSplitter splitter_;
  std::string joined_;  // The last row that had several lines.
};

}  // namespace

std::unique_ptr<Format> make_csv_reader(const ReadingPlan& plan, QuotedLineBreaks line_breaks) {
  return std::make_unique<CsvFormat>(plan, line_breaks);
}

FormatKind csv_format() {
  return {
      .needs_data = [](const SchemaOptions& options) { return options.layout.columns.empty(); },
      .find_columns = discover_csv_columns,
      .make =
          [](const ReadingPlan& plan) { return make_csv_reader(plan, QuotedLineBreaks::kInCell); },
      .has_free_columns = true};
}

// It differs from csv only in the delimiter that discover_csv_columns prefers.
FormatKind tsv_format() { return csv_format(); }

}  // namespace flotilla
