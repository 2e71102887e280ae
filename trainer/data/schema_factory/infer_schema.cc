#include "flotilla/trainer/data/schema_factory/infer_schema.h"

#include <algorithm>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/schema/cell_values.h"
#include "flotilla/trainer/data/schema/labels.h"
#include "flotilla/trainer/data/schema/list_items.h"
#include "flotilla/trainer/data/schema_factory/columns.h"
#include "flotilla/trainer/data/schema_factory/odd_columns.h"

namespace flotilla {
namespace {

constexpr int64_t kDraftRows = 2000;

void check_label_options(const SchemaOptions& options) {
  if (!options.positive.empty() && options.loss != Loss::kLogistic)
    fail(ErrorCode::kConfiguration, "--positive is only for the logistic loss");
  if (!options.classes.empty() && options.loss != Loss::kSoftmax)
    fail(ErrorCode::kConfiguration, "--classes is only for the softmax loss");
  std::set<std::string> keys;
  for (const std::string& text : options.classes) {
    expect_utf8(text);
    if (!keys.insert(label_key(text)).second)
      fail(ErrorCode::kConfiguration, "--classes has {} twice", quote(text));
  }
  for (const std::string& text : options.positive) expect_utf8(text);
}

void set_label_columns(const SchemaOptions& options, Schema& schema) {
  const auto take = [&](int position, Column::Role role) {
    Column& column = *schema.mutable_columns(position);
    if (column.role() == Column::LABEL)
      fail(ErrorCode::kConfiguration, "{} is a label already", quote(column.name()));
    column.set_role(role);
    column.set_width(1);
    column.clear_vector_size();
  };
  take(find_label(options, schema), Column::LABEL);
  const std::vector<std::string> labels = listed_labels(options, schema);
  for (const std::string& name : std::span(labels).subspan(1))
    take(find_column("--label", name, schema), Column::LABEL);
  if (!options.weight.empty())
    take(find_column("--weight", options.weight, schema), Column::IGNORED);
  set_weight_column(options.weight, schema);
  if (std::ranges::all_of(schema.columns(),
                          [](const Column& column) { return column.role() <= Column::LABEL; })) {
    fail(ErrorCode::kConfiguration, "no column is left to learn from, among {}",
         column_list(schema));
  }
}

// An item may hold a later separator, as New York does a space. But a few stray characters are not
// the separator, so one must be in a hundredth as many cells as the commonest.
std::string likeliest_separator(const proto::RowSurvey::ListSigns& signs) {
  const int64_t most = std::ranges::max(signs.with_separator());
  for (int i = 0; most != 0 && i < signs.with_separator_size(); ++i) {
    if (signs.with_separator(i) * 100 >= most) return std::string(1, kListSeparators[i]);
  }
  return "|";
}

// Returns whether the schema has changed, so that the survey has misread some cells.
bool set_lists(const Survey& survey, const SchemaOptions& options, int first_column,
               Schema& schema) {
  const std::vector<bool> is_single = columns_named_in(schema, options.categorical);
  const std::vector<bool> is_named_list = columns_named_in(schema, options.multi_valued);
  bool has_changed = false;
  for (int c = first_column; c < schema.columns_size(); ++c) {
    Column& column = *schema.mutable_columns(c);
    const proto::RowSurvey::ListSigns& signs = survey.lists[c];
    if (!holds_categories(column)) continue;
    const int64_t present = survey.columns[c].profile().present();
    const bool has_hive_lists = signs.with_separator(0) != 0;
    const bool has_lists =
        is_named_list[c] ||
        (!is_single[c] && (has_hive_lists || signs.bracketed() * 10 > present * 9));
    // A table's own lists may have some plain text among them.
    if (!has_lists && column.role() == Column::TEXT_LIST && column.list_separator().empty())
      continue;
    const std::string separator = has_lists ? likeliest_separator(signs) : "";
    has_changed = has_changed || separator != column.list_separator();
    column.set_role(has_lists ? Column::TEXT_LIST : Column::TEXT);
    column.set_list_separator(separator);
  }
  return has_changed;
}

void set_scaling(const Survey& survey, Schema& schema) {
  schema.set_sample_rows(survey.rows);
  schema.set_values_per_row(survey.values / std::max<int64_t>(survey.rows, 1));
  auto next = survey.numbers.begin();
  for (Column& column : *schema.mutable_columns()) {
    column.clear_plain();
    column.clear_logs();
    for (int i = 0; column.role() == Column::NUMBERS && i < column.width(); ++i) {
      *column.add_plain() = next++->scaling();
      *column.add_logs() = next++->scaling();
    }
  }
  Schema::Label& label = *schema.mutable_label();
  if (label.loss() != Schema::Label::SQUARED) return;
  *label.mutable_scaling() = survey.label.front().scaling();
  label.clear_later_scalings();
  for (size_t i = 2; i < survey.label.size(); i += 2)
    *label.add_later_scalings() = survey.label[i].scaling();
}

void set_label_means(const Survey& survey, Schema& schema) {
  const Moments::Message weights = survey.weight.message();
  if (survey.rows != 0 && weights.highest() == 0)
    fail(ErrorCode::kBadData, "every row has the weight 0, so there is nothing to learn from");
  const double mean_weight = survey.rows == 0 ? 1 : survey.weight.scaling().mean();
  const bool are_ones = survey.rows == 0 || (weights.lowest() == 1 && weights.highest() == 1);
  const bool has_column = std::ranges::any_of(schema.columns(), &Column::is_weight);
  Schema::Label& label = *schema.mutable_label();
  label.set_mean_weight(are_ones && !has_column ? 0 : mean_weight);
  label.clear_means();
  for (const Moments& own : survey.class_weights) {
    const auto rows = static_cast<double>(own.message().count());
    label.add_means(own.scaling().mean() * rows / mean_weight / std::max<double>(survey.rows, 1));
  }
  if (label.loss() == Schema::Label::SOFTMAX) return;
  for (int i = 0; i < std::ssize(survey.label) / 2; ++i) {
    const double mean = survey.label[2 * i + 1].scaling().mean() / mean_weight;
    const Schema::Scaling scaling = label_rules(schema, i).scaling();
    label.add_means(label.loss() == Schema::Label::SQUARED
                        ? (mean - scaling.mean()) / scaling.deviation()
                        : mean);
  }
}

void set_value_sizes(const Survey& survey, Schema& schema) {
  for (int c = 0; c < schema.columns_size(); ++c) {
    if (schema.columns(c).role() != Column::WEIGHTED_IDS) continue;
    const auto found = survey.value_sizes.find(c);
    *schema.mutable_columns(c)->mutable_value_sizes() =
        found == survey.value_sizes.end() ? proto::ValueSizes() : found->second.message();
  }
}

// An id that has a size keeps it, since its weights have been learnt with it.
void add_sizes_of_new_ids(const Survey& survey, Schema& schema) {
  for (const auto& [position, today] : survey.value_sizes) {
    Column& column = *schema.mutable_columns(position);
    if (!column.has_value_sizes()) continue;
    ValueSizes sizes(column.value_sizes());
    sizes.add_outsized(today);
    *column.mutable_value_sizes() = sizes.message();
  }
}

// The numbers come first, by value, and then the words.
void set_label_values(const Survey& survey, Schema& schema) {
  if (survey.labels.empty()) return;
  std::vector<std::string> texts;
  texts.reserve(survey.labels.size());
  for (const auto& [key, text] : survey.labels)
    texts.push_back(parse_number<int64_t>(key) ? key : text);
  std::ranges::stable_sort(texts, {}, [](const std::string& text) {
    return parse_number<double>(text).value_or(HUGE_VAL);
  });
  schema.mutable_label()->mutable_values()->Assign(texts.begin(), texts.end());
}

void set_profiles(const Survey& survey, Schema& schema) {
  for (int c = 0; c < schema.columns_size(); ++c) {
    if (schema.columns(c).role() > Column::LABEL)
      *schema.mutable_columns(c)->mutable_profile() = survey.columns[c].profile();
  }
}

void expect_usable_classes(const Schema& schema) {
  const size_t classes = schema.label().values_size();
  if (schema.label().loss() != Schema::Label::SOFTMAX || (classes >= 2 && classes <= kMaxClasses))
    return;
  fail(ErrorCode::kBadData,
       "the softmax loss takes 2 to {} classes, but there are {}; list them with --classes, or "
       "see --loss squared",
       kMaxClasses, classes < 2 ? std::to_string(classes) : "more");
}

}  // namespace

Survey survey_and_find_lists(const DataFiles& files, const SchemaOptions& options,
                             const SurveyOptions& how, Schema& schema, int first_column) {
  Survey survey = survey_files(files, schema, how);
  if (schema.version() == 0 || !set_lists(survey, options, first_column, schema)) return survey;
  return survey_files(files, schema, how);
}

DataSchema draft_schema(const DataFiles& files, const SchemaOptions& options, int version) {
  constexpr int64_t kEarlyClassRows = 1'000'000;
  check_label_options(options);
  Schema schema = find_columns(files, options, version);
  set_label_columns(options, schema);
  add_crosses(options.crosses, /*generation=*/0, schema);
  const Survey first = survey_and_find_lists(
      files, options, {.most_rows = version == 0 ? deciding_rows(schema) : kDraftRows}, schema);
  set_scaling(first, schema);
  if (options.loss == Loss::kSoftmax && options.classes.empty() && first.rows >= kDraftRows) {
    set_label_values(
        survey_files(files, schema, {.most_rows = version == 0 ? kEarlyClassRows : INT64_MAX}),
        schema);
  } else {
    set_label_values(first, schema);
  }
  expect_usable_classes(schema);
  return SchemaAccess::make(std::move(schema));
}

DataSchema complete_schema(const DataSchema& draft, const DataFiles& files,
                           const SchemaOptions& options, const SurveyOptions& how) {
  Schema schema = SchemaAccess::of(draft);
  if (schema.version() == 0) return draft;
  const Survey survey = survey_and_find_lists(files, options, how, schema);
  set_scaling(survey, schema);
  set_label_means(survey, schema);
  if (how.scales_values) set_value_sizes(survey, schema);
  set_label_values(survey, schema);
  set_profiles(survey, schema);
  refuse_row_numbers_taken_by_glob(schema, options, survey);
  if (!how.is_quiet && (how.group == nullptr || how.group->worker_index() == 0)) {
    log_what_globs_took(schema, options);
    warn_of_odd_categories(schema, files);
  }
  return SchemaAccess::make(std::move(schema));
}

DataSchema with_profiles_of(const DataSchema& trained, const DataFiles& files, SurveyOptions how) {
  Schema schema = SchemaAccess::of(trained);
  how.insists_on_format = false;
  schema.set_was_piped(!files.pipe_command.empty());
  const Survey survey = survey_files(files, schema, how);
  set_profiles(survey, schema);
  set_label_means(survey, schema);
  schema.set_sample_rows(survey.rows);
  add_sizes_of_new_ids(survey, schema);
  return SchemaAccess::make(std::move(schema));
}

DataSchema DataSchema::infer(const DataFiles& files, const SchemaOptions& options) {
  const DataFiles listed = list_files(files);
  SchemaOptions chosen = options;
  if (chosen.format.empty()) chosen.format = format_named_by(listed);
  if (chosen.format.empty()) chosen.format = "csv";
  return complete_schema(draft_schema(listed, chosen), listed, chosen);
}

}  // namespace flotilla
