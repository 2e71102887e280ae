#include "flotilla/trainer/data/schema_factory/odd_columns.h"

#include <algorithm>

#include "flotilla/runtime/base/log.h"

namespace flotilla {

void refuse_row_numbers_taken_by_glob(const Schema& schema, const SchemaOptions& options,
                                      const Survey& survey) {
  const ColumnsByName columns(schema);
  std::vector<bool> is_named(schema.columns_size());
  std::vector<const std::string*> glob_of(schema.columns_size());
  for (const std::string& pattern : options.dense) {
    const bool is_name = columns.find(pattern) != ColumnsByName::kNone;
    for (const int column : columns_matching(schema, columns, pattern)) {
      if (is_name) is_named[column] = true;
      glob_of[column] = &pattern;
    }
  }
  size_t first_number = 0;
  for (int c = 0; c < schema.columns_size(); ++c) {
    const Column& column = schema.columns(c);
    if (column.role() != Column::NUMBERS) continue;
    const Moments& moments = survey.numbers[2 * first_number];
    first_number += column.width();
    if (glob_of[c] == nullptr || is_named[c] ||
        !(is_named_like_an_id(column) || moments.are_consecutive()))
      continue;
    fail(ErrorCode::kConfiguration,
         "--dense {} also takes {}, which looks like an id or a row's number; name that column in "
         "--ignore, or in --dense if it is an amount",
         quote(*glob_of[c]), quote(column.name()));
  }
}

void log_what_globs_took(const Schema& schema, const SchemaOptions& options) {
  const ColumnsByName columns(schema);
  for (const auto& [option, patterns] : {std::pair{"--dense", &options.dense},
                                         {"--multi-valued", &options.multi_valued},
                                         {"--categorical", &options.categorical},
                                         {"--ignore", &options.ignore}}) {
    for (const std::string& pattern : *patterns) {
      if (columns.find(pattern) != ColumnsByName::kNone) continue;
      std::vector<std::string> names;
      for (const int column : columns_matching(schema, columns, pattern))
        names.push_back(schema.columns(column).name());
      log(LogLevel::kInfo, "{} {} matches {}", option, quote(pattern), quote_some(names));
    }
  }
}

void warn_of_odd_categories(const Schema& schema, const DataFiles& files) {
  constexpr int64_t kRows = 2000;
  if (std::ranges::none_of(schema.columns(), holds_categories)) return;
  const Survey first = survey_files(files, schema, {.most_rows = kRows, .sample_size = kRows});
  std::vector<std::string> continuous;
  std::vector<std::string> unique;
  for (int c = 0; c < schema.columns_size(); ++c) {
    const Column& column = schema.columns(c);
    if (!holds_categories(column)) continue;
    const ColumnProfile profile = first.columns[c].profile();
    const int distinct = profile.sample_size();
    const bool has_many_values = profile.fractions() != 0
                                     ? distinct >= 10
                                     : distinct >= 30 && column.role() == Column::TEXT &&
                                           !column_key(column.name()).ends_with("id");
    if (profile.numerals() == profile.items() && has_many_values)
      continuous.push_back(column.name());
    if (profile.items() >= 50 && distinct == profile.items()) unique.push_back(column.name());
  }
  if (!continuous.empty())
    log(LogLevel::kWarning,
        "these columns look continuous, but are read as categories; unless they are ids, name "
        "them in --dense: {}",
        quote_some(continuous));
  if (!unique.empty())
    log(LogLevel::kWarning,
        "these columns are all unique in the first rows, so as categories they may teach "
        "nothing; see --ignore: {}",
        quote_some(unique));
}

}  // namespace flotilla
