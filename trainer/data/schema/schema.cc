#include "flotilla/trainer/data/schema/schema.h"

#include <absl/strings/ascii.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla {
namespace {

void assign_role_to_matches(const char* option, const std::vector<std::string>& patterns,
                            Column::Role role, Schema& schema) {
  const ColumnsByName columns(schema);
  for (const std::string& pattern : patterns) {
    const std::vector<int> found = columns_matching(schema, columns, pattern);
    if (found.empty()) {
      fail(ErrorCode::kConfiguration, "{} names {}, but the columns are {}", option, quote(pattern),
           column_list(schema));
    }
    for (const int position : found) schema.mutable_columns(position)->set_role(role);
  }
}

}  // namespace

std::string column_list(const Schema& schema) {
  std::vector<std::string> names;
  for (const Column& column : schema.columns()) names.push_back(column.name());
  return quote_some(names);
}

bool is_named_like_an_id(const Column& column) {
  const std::string key = column_key(column.name());
  return key == "id" || key.ends_with("_id") || key.ends_with(".id") ||
         column.name().ends_with("Id");
}

ColumnsByName::ColumnsByName(const Schema& schema) {
  for (int c = 0; c < schema.columns_size(); ++c) add(schema.columns(c).name(), c);
}

int ColumnsByName::find(std::string_view name) const {
  const auto found = by_key_.find(column_key(trim_all_spaces(name)));
  return found == by_key_.end() ? kNone : found->second;
}

void ColumnsByName::add(std::string_view name, int position) {
  if (!name.empty()) by_key_.emplace(column_key(trim_all_spaces(name)), position);
}

int find_label(const SchemaOptions& options, const Schema& schema) {
  for (const std::string& name : label_names(options)) {
    const std::vector<int> found = columns_matching(schema, name);
    if (found.size() == 1) return found.front();
    if (!found.empty())
      fail(ErrorCode::kConfiguration, "--label is {}, which matches {} columns", quote(name),
           found.size());
  }
  fail(ErrorCode::kConfiguration, "{}; the columns are {}",
       options.label.empty() ? "say which column is the label, with --label"
                             : "there is no column " + quote(options.label) + " for --label",
       column_list(schema));
}

std::string column_key(std::string_view name) {
  std::string key(trim(name));
  for (char& c : key) c = c == '-' || is_space(c) ? '_' : absl::ascii_tolower(c);
  return key;
}

Column& add_column(Schema& schema, std::string_view name, Column::Role role) {
  if (schema.columns_size() == kMaxColumns)
    fail(ErrorCode::kBadData, "there are more columns than the limit of {}", kMaxColumns);
  expect_utf8(name);
  Column& column = *schema.add_columns();
  column.set_name(std::string(trim_all_spaces(name)));
  column.set_role(role);
  column.set_width(1);
  return column;
}

void expect_distinct_names(const Schema& schema) {
  std::set<std::string> keys;
  for (const Column& column : schema.columns()) {
    if (!column.name().empty() && !keys.insert(column_key(column.name())).second)
      fail(ErrorCode::kBadData, "two columns are called {}; rename one", quote(column.name()));
  }
}

std::vector<int> columns_matching(const Schema& schema, const std::string& pattern) {
  return columns_matching(schema, ColumnsByName(schema), pattern);
}

std::vector<int> columns_matching(const Schema& schema, const ColumnsByName& columns,
                                  const std::string& pattern) {
  if (const int named = columns.find(pattern); named != ColumnsByName::kNone) return {named};
  std::vector<int> found;
  for (int position = 0; position < schema.columns_size(); ++position) {
    const std::string name(trim_all_spaces(schema.columns(position).name()));
    if (name.empty()) continue;

    const auto matches = [&](const std::string& text) {
      return fnmatch(pattern.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
    };
    if (matches(name) || matches(column_key(name))) found.push_back(position);
  }
  return found;
}

std::optional<int> label_column(const Schema& schema) {
  const auto found = std::ranges::find(schema.columns(), Column::LABEL, &Column::role);
  if (found == schema.columns().end()) return std::nullopt;
  return found - schema.columns().begin();
}

std::vector<std::string> label_names(const SchemaOptions& options) {
  if (options.label.empty()) return {"label", "click"};
  return {options.label};
}

void assign_roles(const SchemaOptions& options, Schema& schema) {
  expect_distinct_names(schema);
  assign_role_to_matches("--categorical", options.categorical, Column::TEXT, schema);
  assign_role_to_matches("--multi-valued", options.multi_valued, Column::TEXT_LIST, schema);
  assign_role_to_matches("--dense", options.dense, Column::NUMBERS, schema);
  assign_role_to_matches("--ignore", options.ignore, Column::IGNORED, schema);
}

std::string quote_some(const std::vector<std::string>& names) {
  constexpr size_t kMaxShown = 20;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), kMaxShown); ++i) shown.push_back(quote(names[i]));
  return join(shown) +
         (names.size() > kMaxShown ? fmt::format(" and {} more", names.size() - kMaxShown) : "");
}

}  // namespace flotilla
