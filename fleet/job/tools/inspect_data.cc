// Describes how training would read some data.
#include <algorithm>
#include <array>

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/trainer/data/bytes/byte_stream.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/schema_factory/columns.h"
#include "flotilla/trainer/data/schema_factory/infer_schema.h"

namespace flotilla::job {
namespace {

using TableLine = std::array<std::string, 5>;

// Up to this many distinct values are counted exactly, and more to within a few percent.
constexpr size_t kExactDistinctValues = 2048;

// A CSV file's header is found by its label. With no label, it is the first row with several cells.
Schema columns_with_or_without_label(const DataFiles& files, SchemaOptions options) try {
  return find_columns(files, options, kSchemaVersion);
} catch (const Error& error) {
  if (!options.label.empty() || error.code() != ErrorCode::kConfiguration) throw;
  options.label = "*";
  return find_columns(files, options, kSchemaVersion);
}

std::vector<int> labels_in(const Schema& schema, const SchemaOptions& options) {
  if (options.label.empty()) {
    const ColumnsByName columns(schema);
    if (columns.find("label") < 0 && columns.find("click") < 0) return {};
    return {find_label(options, schema)};
  }
  std::vector<int> labels;
  for (const std::string& name : listed_labels(options, schema))
    labels.push_back(find_column("--label", name, schema));
  return labels;
}

std::string role_text(const Column& column) {
  switch (column.role()) {
    case Column::NUMBERS:
      return column.width() == 1 ? "number" : fmt::format("{} numbers", column.width());
    case Column::TEXT:
      return "category";
    case Column::TEXT_LIST:
      return "list";
    case Column::IDS:
      return "ids";
    case Column::WEIGHTED_IDS:
      return column.vector_size() == 0 ? "ids with values" : "sparse vector";
    default:
      return "ignored";
  }
}

TableLine column_line(const Column& column, const ColumnProfile& profile) {
  TableLine line = {printable(column.name()), role_text(column)};
  if (column.role() == Column::IGNORED) return line;
  line[2] = fmt::format("{:.1f}%", 100.0 * static_cast<double>(profile.rows() - profile.present()) /
                                       static_cast<double>(profile.rows()));
  line[3] = (profile.has_more_values() ? "about " : "") + with_commas(distinct_values(profile));
  if (profile.has_lowest())
    line[4] = fmt::format("{:.10g} to {:.10g}", profile.lowest(), profile.highest());
  return line;
}

std::string aligned(const std::vector<TableLine>& lines) {
  constexpr size_t kWidestColumn = 40;
  std::array<size_t, 4> widths = {};
  for (const TableLine& line : lines) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], std::min(line[i].size(), kWidestColumn));
  }
  std::string text;
  for (const TableLine& line : lines) {
    text += fmt::format("{:<{}}  {:<{}}  {:>{}}  {:>{}}  {}", line[0], widths[0], line[1],
                        widths[1], line[2], widths[2], line[3], widths[3], line[4]);
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace

std::string inspect_data(const DataFiles& data, const SchemaOptions& options) {
  const DataFiles files = list_files(data);
  if (files.paths.empty()) fail(ErrorCode::kConfiguration, "there is no data to inspect");
  SchemaOptions chosen = options;
  if (chosen.format.empty()) chosen.format = format_named_by(files);
  if (chosen.format.empty()) {
    const std::string& first = files.paths.front();
    chosen.format = format_of_file(first, *open_bytes(first, files), files, "csv", false);
    if (chosen.format == "csv") {
      fail(ErrorCode::kConfiguration, "the name {} does not say its format; give --format",
           quote(first));
    }
  }
  Schema schema = columns_with_or_without_label(files, chosen);
  // A label is read as any other column is, so that it may have any values.
  const std::vector<int> labels = labels_in(schema, options);
  for (const int label : labels) {
    Column& column = *schema.mutable_columns(label);
    if (column.role() != Column::NUMBERS) column.set_role(Column::TEXT);
  }
  std::optional<int> weight;
  if (!options.weight.empty()) {
    weight = find_column("--weight", options.weight, schema);
    schema.mutable_columns(*weight)->set_role(Column::NUMBERS);
  }
  const Survey survey =
      survey_and_find_lists(files, chosen, {.sample_size = kExactDistinctValues}, schema);
  if (survey.rows == 0) fail_no_rows(files);

  std::vector<TableLine> lines = {{"Column", "Role", "Missing", "Distinct", "Range"}};
  for (int c = 0; c < schema.columns_size(); ++c)
    lines.push_back(column_line(schema.columns(c), survey.columns[c].profile()));
  for (const int label : labels) lines[label + 1][1] = "label";
  if (weight) lines[*weight + 1][1] = "weight";
  std::string text =
      fmt::format("{} rows in {} {}, as {}\n\n{}", with_commas(survey.rows), files.paths.size(),
                  files.paths.size() == 1 ? "file" : "files", chosen.format, aligned(lines));
  if (labels.empty()) text += "\nTo train on it, say which column is the label, with --label.\n";
  if (survey.bad_rows != 0) {
    text += fmt::format("\nBad rows left out: {}. The first is {}\n", with_commas(survey.bad_rows),
                        survey.first_error);
  }
  return text;
}

}  // namespace flotilla::job
