// A label, which rows to predict may lack, 13 numbers and 26 categories, with tabs between them.
#include "flotilla/trainer/data/formats/format.h"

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
  return {[](const SchemaOptions&) { return false; }, find_criteo_columns,
          [](const ReadingPlan& plan) { return make_table_format(plan, false); }};
}

}  // namespace flotilla
