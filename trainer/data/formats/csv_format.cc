// Finds the columns of CSV and TSV files.
#include <algorithm>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/text/cell_splitter.h"

namespace flotilla {
namespace {

using Names = std::vector<std::string>;

struct Table {
  char delimiter;
  std::vector<Names> rows = {};
};

// The first rows, as they would be with this delimiter.
Table read_with(char delimiter, LineReader head) {
  Table table{delimiter};
  CellSplitter splitter(delimiter);
  std::string row;
  while (const std::optional<std::string_view> line = head.next()) {
    row += *line;
    if (row.find('"') != std::string::npos && splitter.scan(row) == CellSplitter::Quotes::kOpen) {
      row += '\n';
      continue;
    }
    const std::span<const std::string_view> cells = splitter.split(row);
    if (!std::ranges::all_of(cells, &std::string_view::empty))
      table.rows.emplace_back(cells.begin(), cells.end());
    row.clear();
  }
  return table;
}

// The first file that is not empty, with each delimiter. The likeliest is first.
std::vector<Table> read_head(const DataFiles& files, const std::string& delimiters) {
  for (const std::string& path : files.paths) {
    LineReader lines(std::make_unique<ByteStream>(path, files.pipe_command));
    std::vector<Table> tables;
    for (const char delimiter : delimiters) tables.push_back(read_with(delimiter, lines.preview()));
    std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
    const auto even_rows = [](const Table& table) {
      const size_t width = table.rows[table.rows.size() / 2].size();
      return width < 2 ? 0 : std::ranges::count(table.rows, width, &Names::size);
    };
    std::ranges::stable_sort(tables, std::greater(), even_rows);
    if (!tables.empty()) return tables;
  }
  fail(ErrorCode::kBadData, "the data has no rows, so its columns are unknown");
}

bool names_label(const Names& row, const SchemaOptions& options) {
  Schema candidate;
  for (const std::string& name : row) candidate.add_columns()->set_name(name);
  return std::ranges::count(row, "") + 2 <= std::ssize(row) &&
         std::ranges::any_of(label_names(options), [&](const std::string& label) {
           return !columns_matching(candidate, label).empty();
         });
}

// The header is the first row that names the label. Whatever stands above it is a title.
std::pair<char, Names> find_header(const std::vector<Table>& tables, const SchemaOptions& options) {
  for (const Table& table : tables) {
    for (const Names& row : table.rows) {
      if (names_label(row, options)) return {table.delimiter, row};
    }
  }
  const std::vector<Names>& rows = tables.front().rows;
  const Names& first = *std::ranges::find(rows, rows[rows.size() / 2].size(), &Names::size);
  fail(ErrorCode::kConfiguration,
       "{}; the first row has {}. If that is not a header, pass --columns or --no-header{}",
       options.label.empty() ? "say which column is the label, with --label"
                             : "no header has a column " + quote(options.label) + " for --label",
       quote_some(first), first.size() == 1 ? ", and if it is several cells, --delimiter" : "");
}

void find_csv_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  const FileLayout& layout = options.layout;
  std::string delimiter = options.format == "tsv" ? "\t" : ",";
  if (layout.delimiter) delimiter = checked_delimiter(*layout.delimiter);
  Names names = layout.columns;
  if (names.empty()) {
    const std::vector<Table> tables =
        read_head(files, layout.delimiter ? delimiter : delimiters_from(""));
    if (layout.no_header) {
      const Table& table = tables.front();
      delimiter = table.delimiter;
      for (size_t i = 0; i < table.rows[table.rows.size() / 2].size(); ++i)
        names.push_back(fmt::format("c{}", i));
    } else {
      std::tie(delimiter, names) = find_header(tables, options);
      while (names.back().empty()) names.pop_back();
      schema.set_has_header(true);
    }
  }
  schema.set_delimiter(delimiter);
  // A column with no name, such as a data frame's index, cannot be matched later.
  for (const std::string& name : names)
    add_column(schema, name, trim(name).empty() ? Column::IGNORED : Column::TEXT);
}

}  // namespace

FormatKind csv_format() {
  return {[](const SchemaOptions& options) { return options.layout.columns.empty(); },
          find_csv_columns, [](const ReadingPlan& plan) { return make_table_format(plan, true); }};
}

}  // namespace flotilla
