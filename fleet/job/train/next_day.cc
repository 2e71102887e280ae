#include "flotilla/fleet/job/train/next_day.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/schema_factory/columns.h"
#include "flotilla/trainer/data/schema_factory/infer_schema.h"

namespace flotilla::job {
namespace {

// Enough for a new scaling, and quick to read.
constexpr int64_t kSampleRows = 50'000;

int next_generation(const Schema& schema) {
  int newest = 0;
  for (const Column& column : schema.columns())
    newest = std::max(newest, scalings_of(column).back().generation());
  for (const Schema::Cross& cross : schema.crosses()) newest = std::max(newest, cross.generation());
  return newest + 1;
}

// Rows without names are read by position, so only --columns can say that their columns differ.
bool names_its_columns(const Schema& earlier, const SchemaOptions& options) {
  if (!format_named(earlier.format()).has_free_columns) return earlier.format() == "slot";
  if (!options.layout.columns.empty()) return true;
  return !options.layout.no_header && (earlier.has_header() || earlier.format() == "jsonl");
}

// An inherited option may name a column that is gone.
Schema columns_today(const Schema& earlier, const TrainOptions& options) {
  SchemaOptions roles = options.schema;
  const std::array lists = {&roles.dense, &roles.multi_valued, &roles.categorical, &roles.ignore};
  SchemaOptions plain = roles;
  plain.dense = plain.multi_valued = plain.categorical = plain.ignore = {};
  const Schema named = find_columns(options.data, plain, kSchemaVersion);
  for (std::vector<std::string>* patterns : lists) {
    std::erase_if(*patterns, [&](const std::string& pattern) {
      return columns_matching(named, pattern).empty() &&
             !columns_matching(earlier, pattern).empty();
    });
  }
  return find_columns(options.data, roles, kSchemaVersion);
}

void refuse_changed_roles(const Schema& schema, const SchemaOptions& options) {
  const std::vector<bool> is_dense = columns_named_in(schema, options.dense);
  const std::vector<bool> is_ignored = columns_named_in(schema, options.ignore);
  const std::vector<bool> is_list = columns_named_in(schema, options.multi_valued);
  const std::vector<bool> is_category = columns_named_in(schema, options.categorical);
  for (int c = 0; c < schema.columns_size(); ++c) {
    const Column& column = schema.columns(c);
    bool fits = !is_category[c] || holds_categories(column);
    if (is_list[c]) fits = column.role() == Column::TEXT_LIST;
    if (is_dense[c]) fits = column.role() == Column::NUMBERS || column.vector_size() != 0;
    if (is_ignored[c] || column.role() <= Column::LABEL) fits = column.role() <= Column::LABEL;
    if (fits) continue;
    fail(
        ErrorCode::kConfiguration,
        "--init-from keeps the roles of the earlier job's columns, and the options give {} another",
        quote(column.name()));
  }
}

void follow_columns(const TrainOptions& options, int generation, Schema& schema) {
  const Schema today = columns_today(schema, options);
  const ColumnsByName present(today);
  const ColumnsByName known(schema);
  std::vector<std::string> retired;
  for (Column& column : *schema.mutable_columns()) {
    if (column.role() <= Column::LABEL) continue;
    const bool is_gone = present.find(column.name()) == ColumnsByName::kNone;
    if (is_gone && !column.is_retired()) retired.push_back(column.name());
    column.set_is_retired(is_gone);
  }
  std::vector<std::string> added;
  for (const Column& column : today.columns()) {
    if (column.name().empty() || known.find(column.name()) != ColumnsByName::kNone) continue;
    Column& own = add_column(schema, column.name(), column.role()) = column;
    own.set_generation(generation);
    if (own.role() != Column::IGNORED) added.push_back(own.name());
  }
  if (!added.empty())
    log(LogLevel::kInfo, "these columns are new, and are learnt: {}", quote_some(added));
  if (retired.empty()) return;
  log(LogLevel::kWarning,
      "these columns of the earlier job are not in the data, and count as missing from now on: {}",
      quote_some(retired));
}

// Values beyond ten deviations are clipped. One outlier can widen a number's own deviation, so a
// wider spread counts only for its logarithm.
bool has_moved(const Schema::Scaling& old, const Moments& moments, bool counts_spread) {
  constexpr double kFar = 5;
  constexpr int64_t kTellingValues = 100;
  if (moments.message().count() < kTellingValues) return false;
  const Schema::Scaling now = moments.scaling();
  return std::abs(now.mean() - old.mean()) > kFar * old.deviation() ||
         (counts_spread && now.deviation() > kFar * old.deviation());
}

// Each later scaling of a column is twice as wide as the one before would have been. So a number
// that keeps growing, as a time does, needs a new one ever more seldom.
void follow_numbers(const Survey& survey, int generation, Schema& schema) {
  auto moments = survey.numbers.begin();
  std::vector<std::string> moved;
  for (Column& column : *schema.mutable_columns()) {
    if (column.role() != Column::NUMBERS) continue;
    const bool is_new = column.generation() == generation;
    const Schema::Rescaling newest = scalings_of(column).back();
    Schema::Rescaling today;
    today.set_generation(generation);
    bool needs_scaling = false;
    for (int i = 0; i < column.width(); ++i, moments += 2) {
      if (!is_new && (has_moved(newest.plain(i), moments[0], /*counts_spread=*/false) ||
                      has_moved(newest.logs(i), moments[1], /*counts_spread=*/true)))
        needs_scaling = true;
      *today.add_plain() = moments[0].scaling();
      *today.add_logs() = moments[1].scaling();
    }
    if (is_new) {
      *column.mutable_plain() = today.plain();
      *column.mutable_logs() = today.logs();
    } else if (needs_scaling) {
      for (auto* scalings : {today.mutable_plain(), today.mutable_logs()}) {
        for (Schema::Scaling& scaling : *scalings)
          scaling.set_deviation(std::ldexp(scaling.deviation(), column.rescalings_size()));
      }
      *column.add_rescalings() = std::move(today);
      moved.push_back(column.name());
    }
  }
  if (!moved.empty())
    log(LogLevel::kInfo, "these numbers have moved, and get a new scaling: {}", quote_some(moved));
}

}  // namespace

DataSchema draft_next_day(const DataSchema& earlier, const TrainOptions& options) {
  Schema schema = SchemaAccess::of(earlier);
  const int generation = next_generation(schema);
  const int known_columns = schema.columns_size();
  refuse_changed_roles(schema, options.schema);
  if (names_its_columns(schema, options.schema)) follow_columns(options, generation, schema);
  set_weight_column(options.schema.weight, schema);
  add_crosses(options.schema.crosses, generation, schema);

  const SurveyOptions how{.insists_on_format = false, .most_rows = kSampleRows};
  const Survey survey =
      survey_and_find_lists(options.data, options.schema, how, schema, known_columns);
  follow_numbers(survey, generation, schema);
  return SchemaAccess::make(std::move(schema));
}

}  // namespace flotilla::job
