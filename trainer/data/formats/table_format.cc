// Rows of cells with a delimiter between them, under a header or in a known order.
#include <algorithm>
#include <utility>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/column_order.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/labels.h"
#include "flotilla/trainer/data/text/cell_splitter.h"

namespace flotilla {
namespace {

using Cells = std::span<const std::string_view>;

// Spreadsheets may add empty cells at the end.
bool fits(Cells cells, size_t count) {
  return cells.size() >= count &&
         std::ranges::all_of(cells.subspan(count), &std::string_view::empty);
}

class TableFormat : public Format {
 public:
  TableFormat(const ReadingPlan& plan, bool cells_span_lines)
      : plan_(plan),
        cells_span_lines_(cells_span_lines),
        delimiters_(delimiters_from(plan.schema.delimiter())),
        splitter_(delimiters_.front()),
        order_(plan) {}

  // Whatever stands above a header is a title.
  void read_head(LineReader& lines) override {
    std::optional<std::pair<int64_t, ColumnOrder>> likeliest;
    bool is_empty = true;
    // In a row with a label, a header that was missed shows as a bad label.
    const size_t telling_names = plan_.labelled ? 2 : 1;
    LineReader head = lines.preview();
    while (const std::optional<std::string_view> line = head.next()) {
      if (trim(*line).empty()) continue;
      is_empty = false;
      for (const char delimiter : delimiters_) {
        CellSplitter splitter(delimiter);
        Cells names = splitter.split(*line);
        while (!names.empty() && names.back().empty()) names = names.first(names.size() - 1);
        const ColumnOrder order(plan_, names);
        if (order.missing().empty()) {
          order.expect_complete(describe_line(lines.name(), head.line_number()));
          remember_header(*line, names, order);
          adopt(order, delimiter);
          while (lines.line_number() < head.line_number()) lines.next();
          return;
        }
        if (order.found() > (likeliest ? likeliest->second.found() : 0))
          likeliest = {head.line_number(), order};
      }
      const bool is_nearly_a_header =
          likeliest && likeliest->second.found() >= std::max(telling_names, order_.found() / 2);
      if (is_nearly_a_header) break;
      if (!plan_.schema.has_header() && adopt_positions(*line, head)) {
        order_.expect_complete("--columns");
        return;
      }
    }
    if (likeliest && (plan_.schema.has_header() || likeliest->second.found() >= telling_names))
      likeliest->second.expect_complete(describe_line(lines.name(), likeliest->first));
    if (is_empty) return;
    if (plan_.schema.has_header()) {
      fail(ErrorCode::kBadData,
           "{} has no header that names {}; if it has none at all, pass --no-header or --columns",
           quote(lines.name()), quote_some(ColumnOrder(plan_, {}).missing()));
    }
    order_.expect_complete("--columns");
  }

  std::optional<RowText> next_row(LineReader& lines) override {
    while (const std::optional<std::string_view> line = lines.next()) {
      if (is_blank(*line) || repeats_header(*line, lines)) continue;
      const int64_t number = lines.line_number();
      if (!is_open(*line, splitter_)) return RowText{*line, number};
      return RowText{join_lines(*line, lines, splitter_), number};
    }
    return std::nullopt;
  }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    const Cells texts = splitter_.split(row);
    if (!fits(texts, order_.size())) fail_count(row, texts.size());
    const std::string_view* text = texts.data();
    for (const int column : order_.columns()) {
      if (column != ColumnOrder::kNoColumn) cells.emplace_back(column, *text);
      ++text;
    }
  }

 private:
  void adopt(const ColumnOrder& order, char delimiter) {
    order_ = order;
    has_label_ = order.has_label();
    splitter_ = CellSplitter(delimiter);
  }

  void remember_header(std::string_view line, Cells names, const ColumnOrder& order) {
    header_ = line;
    for (size_t i = 0; i < names.size(); ++i) {
      const int column = order.columns()[i];
      if (column != ColumnOrder::kNoColumn && plan_.needs(column) &&
          !parse_number<double>(names[i]))
        header_words_.emplace_back(names[i]);
    }
    std::ranges::sort(header_words_, std::greater(), &std::string::size);
  }

  // Files that were joined end to end do. Skipping one in another order would swap the columns
  // below.
  bool repeats_header(std::string_view line, const LineReader& lines) {
    if (line == header_) return true;
    const auto occurs = [&](const std::string& word) { return line.find(word) != line.npos; };
    if (header_words_.size() < 2 || !std::ranges::all_of(header_words_, occurs)) return false;
    const ColumnOrder order(plan_, splitter_.split(line));
    if (!order.missing().empty()) return false;
    if (order.columns() == order_.columns()) return true;
    fail(ErrorCode::kBadData,
         "{}: here is a second header, with the columns in other places; give the files that were "
         "joined one by one",
         describe_line(lines.name(), lines.line_number()));
  }

  // The first row that fits decides the delimiter, and whether the rows have labels.
  bool adopt_positions(std::string_view line, LineReader& head) {
    std::vector<ColumnOrder> orders = {order_};
    if (const std::optional<ColumnOrder> shorter = order_.unlabelled()) orders.push_back(*shorter);
    for (const ColumnOrder& order : orders) {
      for (const char delimiter : delimiters_) {
        CellSplitter splitter(delimiter);
        std::string row(line);
        for (LineReader rest = head.preview(); is_open(row, splitter);) {
          const std::optional<std::string_view> more = rest.next();
          if (!more) break;
          (row += '\n') += *more;
        }
        const Cells cells = splitter.split(row);
        if (!fits(cells, order.size()) || is_shifted(cells, order)) continue;
        adopt(order, delimiter);
        return true;
      }
    }
    return false;
  }

  // A row with no label and a spare delimiter has as many cells as one with a label.
  bool is_shifted(Cells cells, const ColumnOrder& order) const {
    if (!order.unlabelled() || !cells[order.size() - 1].empty()) return false;
    const auto at = std::ranges::find(order.columns(), label_column(plan_.schema).value_or(0));
    const std::string_view label = cells[at - order.columns().begin()];
    try {
      if (!is_missing(label)) LabelReader(plan_.schema.label()).read(label);
    } catch (const Error&) {
      return true;
    }
    return false;
  }

  // A row to predict may have every value missing.
  bool is_blank(std::string_view line) {
    const char delimiter = splitter_.delimiter();
    if (!std::ranges::all_of(line,
                             [&](char c) { return c == delimiter || c == '"' || is_space(c); }))
      return false;
    if (order_.size() == 1) return trim(line).empty();
    return has_label_ || !fits(splitter_.split(line), order_.size());
  }

  bool is_open(std::string_view line, CellSplitter& splitter) const {
    return cells_span_lines_ && line.find('"') != std::string_view::npos &&
           splitter.scan(line) == CellSplitter::Quotes::kOpen;
  }

  // Nothing tells where such a row was meant to end, so it cannot be skipped as a bad row.
  std::string_view join_lines(std::string_view first, LineReader& lines, CellSplitter& splitter) {
    const std::string where = describe_line(lines.name(), lines.line_number());
    constexpr size_t kTellingDelimiters = 6;
    constexpr const char* kRemedy =
        R"(if quotes are plain text here, drop them with --pipe-command "tr -d '\"'")";
    const size_t delimiters = order_.size() - 1;
    const auto is_a_row = [&](std::string_view line) {
      return std::cmp_equal(std::ranges::count(line, splitter.delimiter()), delimiters);
    };
    bool all_are_rows = is_a_row(first);
    size_t count = 1;
    joined_ = first;
    while (const std::optional<std::string_view> line = lines.next()) {
      (joined_ += '\n') += *line;
      if (joined_.size() > kLongestLine)
        fail(ErrorCode::kBadData,
             "{}: a quote opens here and is not closed within the limit of {} MiB", where,
             kLongestLine >> 20);
      const CellSplitter::Quotes quotes = splitter.scan_more(*line);
      if (quotes == CellSplitter::Quotes::kMalformed) break;
      if (!line->empty()) {
        all_are_rows = all_are_rows && is_a_row(*line);
        ++count;
      }
      if (quotes == CellSplitter::Quotes::kOpen) continue;
      if (!all_are_rows || count * delimiters < kTellingDelimiters) return joined_;
      fail(ErrorCode::kBadData,
           "{}: a quote opens here and closes on line {}, but each of those lines looks like a row "
           "of its own; {}",
           where, lines.line_number(), kRemedy);
    }
    fail(ErrorCode::kBadData, "{}: a quote opens here and is never properly closed; {}", where,
         kRemedy);
  }

  [[noreturn]] void fail_count(std::string_view row, size_t count) const {
    const char* hint = "";
    if (count + 1 == order_.size() && has_label_ && header_.empty())
      hint = "; it may lack its label";
    if (count > order_.size() && splitter_.delimiter() == ',')
      hint = "; a cell with a comma in it needs quotes, and a number cannot have a decimal comma";
    fail(ErrorCode::kBadData,
         "there should be {} cells with {} between them, but there are {} in {}{}", order_.size(),
         quote(std::string(1, splitter_.delimiter())), count, quote(row), hint);
  }

  const ReadingPlan& plan_;
  bool cells_span_lines_;
  std::string delimiters_;
  CellSplitter splitter_;
  ColumnOrder order_;
  bool has_label_ = order_.has_label();
  std::string header_;
  std::vector<std::string> header_words_;  // Its needed names that no number can be, longest first.
  std::string joined_;
};

}  // namespace

std::unique_ptr<Format> make_table_format(const ReadingPlan& plan, bool cells_span_lines) {
  return std::make_unique<TableFormat>(plan, cells_span_lines);
}

std::string delimiters_from(const std::string& preferred) {
  std::string usual = "\t;,|";
  if (!preferred.empty()) std::erase(usual, preferred.front());
  return preferred.substr(0, 1) + usual;
}

std::string checked_delimiter(char delimiter) {
  if (delimiter >= 1 && delimiter <= '~' && delimiter != '"' && delimiter != '\n' &&
      delimiter != '\r')
    return {delimiter};
  fail(ErrorCode::kConfiguration, "{} cannot be a delimiter", quote(std::string(1, delimiter)));
}

}  // namespace flotilla
