// The format criteo. A row is a label, 13 numbers and 26 categories, with tabs between them. Rows
// to predict may lack the label.
#include "flotilla/trainer/data/formats/csv_format.h"

namespace flotilla {
namespace {

void find_criteo_columns(const DataFiles& /*files*/, const SchemaOptions& options, Schema& schema) {
  if (!options.layout.columns.empty())
    fail(ErrorCode::kConfiguration,
         "the criteo format has its own columns; for others, use --format csv");
  schema.set_delimiter(checked_delimiter(options.layout.delimiter.value_or('\t')));
  add_column(schema, "label", Column::IGNORED);
  for (int i = 1; i <= 13; ++i) add_column(schema, fmt::format("I{}", i), Column::NUMBERS);
  for (int i = 1; i <= 26; ++i) add_column(schema, fmt::format("C{}", i), Column::TEXT);
}

}  // namespace

FormatKind criteo_format() {
  return {
      .needs_data = [](const SchemaOptions&) { return false; },
      .find_columns = find_criteo_columns,
      .make =
          [](const ReadingPlan& plan) { return make_csv_reader(plan, QuotedLineBreaks::kEndRow); }};
}

}  // namespace flotilla
