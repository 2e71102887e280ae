#include "flotilla/trainer/data/schema/schema.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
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
  if (!options.label.empty())
    return find_column("--label", listed_labels(options, schema).front(), schema);
  for (const std::string& name : label_names(options)) {
    if (const int found = ColumnsByName(schema).find(name); found != ColumnsByName::kNone)
      return found;
  }
  fail(ErrorCode::kConfiguration, "say which column is the label, with --label; the columns are {}",
       column_list(schema));
}

int find_column(const char* option, const std::string& name, const Schema& schema) {
  const std::vector<int> found = columns_matching(schema, name);
  if (found.size() == 1) return found.front();
  if (!found.empty())
    fail(ErrorCode::kConfiguration, "{} is {}, which matches {} columns", option, quote(name),
         found.size());
  fail(ErrorCode::kConfiguration, "there is no column {} for {}; the columns are {}", quote(name),
       option, column_list(schema));
}

std::vector<std::string> listed_labels(const SchemaOptions& options, const Schema& schema) {
  if (!columns_matching(schema, options.label).empty()) return {options.label};
  return absl::StrSplit(options.label, ',');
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

std::vector<int> label_columns(const Schema& schema) {
  std::vector<int> positions;
  for (int c = 0; c < schema.columns_size(); ++c) {
    if (schema.columns(c).role() == Column::LABEL) positions.push_back(c);
  }
  return positions;
}

Schema::Label label_rules(const Schema& schema, int position) {
  Schema::Label rules = schema.label();
  if (position != 0 && position <= rules.later_scalings_size())
    *rules.mutable_scaling() = schema.label().later_scalings(position - 1);
  return rules;
}

int output_count(const Schema& schema) {
  return schema.label().loss() == Schema::Label::SOFTMAX
             ? schema.label().values_size()
             : static_cast<int>(label_columns(schema).size());
}

Calibration calibration_of(const Schema& schema, int output) {
  const Schema::Label& label = schema.label();
  if (output >= label.slopes_size() || output >= label.offsets_size()) return {};
  return {label.slopes(output), label.offsets(output)};
}

std::vector<Calibration> calibrations_in(const Schema& schema) {
  std::vector<Calibration> all(output_count(schema));
  for (int output = 0; output < std::ssize(all); ++output)
    all[output] = calibration_of(schema, output);
  return all;
}

void set_calibrations(const std::vector<Calibration>& calibrations, Schema& schema) {
  Schema::Label& label = *schema.mutable_label();
  label.clear_slopes();
  label.clear_offsets();
  for (const auto [slope, offset] : calibrations) {
    label.add_slopes(slope);
    label.add_offsets(offset);
  }
}

std::vector<Schema::Rescaling> scalings_of(const Column& column) {
  std::vector<Schema::Rescaling> all(1);
  all.front().set_generation(column.generation());
  *all.front().mutable_plain() = column.plain();
  *all.front().mutable_logs() = column.logs();
  all.insert(all.end(), column.rescalings().begin(), column.rescalings().end());
  return all;
}

void set_weight_column(const std::string& name, Schema& schema) {
  for (Column& column : *schema.mutable_columns()) column.set_is_weight(false);
  if (name.empty()) return;
  if (columns_matching(schema, name).empty()) add_column(schema, name, Column::IGNORED);
  Column& weight = *schema.mutable_columns(find_column("--weight", name, schema));
  if (weight.role() != Column::IGNORED)
    fail(ErrorCode::kConfiguration, "--weight is {}, which the model reads", quote(name));
  weight.set_is_weight(true);
}

void add_crosses(const std::vector<std::string>& crosses, int generation, Schema& schema) {
  std::set<std::set<int>> known;
  for (const Schema::Cross& cross : schema.crosses())
    known.emplace(cross.columns().begin(), cross.columns().end());
  for (const std::string& text : crosses) {
    std::set<int> positions;
    for (const std::string& name : std::vector<std::string>(absl::StrSplit(text, ':'))) {
      const int position = *positions.insert(find_column("--cross", name, schema)).first;
      const Column& column = schema.columns(position);
      if (column.role() > Column::LABEL && column.role() != Column::WEIGHTED_IDS &&
          (column.role() != Column::NUMBERS || column.width() == 1))
        continue;
      fail(ErrorCode::kConfiguration,
           "--cross takes inputs that are categories, lists or single numbers, and {} is none",
           quote(column.name()));
    }
    if (positions.size() < 2)
      fail(ErrorCode::kConfiguration, "--cross is {}; it must be two or more columns, as in A:B",
           quote(text));
    if (!known.insert(positions).second) continue;
    Schema::Cross& cross = *schema.add_crosses();
    cross.mutable_columns()->Assign(positions.begin(), positions.end());
    cross.set_generation(generation);
  }
}

std::string cross_name(const Schema& schema, const Schema::Cross& cross) {
  std::vector<std::string> names;
  for (const int column : cross.columns()) names.push_back(schema.columns(column).name());
  return join(names, ":");
}

std::vector<std::string> label_names(const SchemaOptions& options) {
  if (options.label.empty()) return {"label", "click"};
  const size_t comma = options.label.find(',');
  if (comma == std::string::npos) return {options.label};
  return {options.label, options.label.substr(0, comma)};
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
