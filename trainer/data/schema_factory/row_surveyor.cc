#include "flotilla/trainer/data/schema_factory/row_surveyor.h"

#include <algorithm>
#include <cfloat>
#include <functional>

#include "flotilla/trainer/data/rows/batch_builder.h"

namespace flotilla {
namespace {

void add_number(Survey& survey, size_t place, double number, int64_t times = 1) {
  survey.numbers[2 * place].add(number, times);
  survey.numbers[2 * place + 1].add(cached_signed_log(number), times);
}

}  // namespace

RowSurveyor::RowSurveyor(const ReadingPlan& plan, const SurveyOptions& options, Format& format)
    : plan_(plan),
      options_(options),
      format_(format),
      parser_(plan, [this](std::string_view text, int) { return read_label(text); }),
      labels_(plan.schema.label()),
      profiler_(plan.schema, options.sample_size),
      survey_(plan.schema, options.sample_size),
      counts_(survey_.numbers.size() / 2),
      has_values_(std::ranges::count(plan.schema.columns(), Column::WEIGHTED_IDS, &Column::role) !=
                  0) {
  parser_.set_profiler(&profiler_);
  parser_.skip_category_ids();
}

void RowSurveyor::add(const RowText& text) {
  try {
    parser_.parse({text.text, &format_, text.line}, row_);
  } catch (const Error& error) {
    if (!options_.skips_bad_rows) throw;
    if (survey_.bad_rows++ != 0) return;
    survey_.first_error = error.what();
    first_bad_line_ = text.line;
    return;
  }
  ++survey_.rows;
  survey_.values += std::ssize(row_.numbers) + std::ssize(row_.features);
  survey_.weight.add(row_.weight);
  if (!survey_.class_weights.empty())
    survey_.class_weights[static_cast<size_t>(row_.label)].add(row_.weight);
  for (size_t i = 0; 2 * i < survey_.label.size(); ++i) {
    const double label = i == 0 ? row_.label : row_.later_labels[i - 1];
    survey_.label[2 * i].add(label);
    survey_.label[2 * i + 1].add(std::clamp<double>(label * row_.weight, -FLT_MAX, FLT_MAX));
  }
  for (const Row::Feature& feature : row_.features) {
    if (!has_values_) break;
    if (feature.value != 1)
      survey_.value_sizes[static_cast<int>(feature.column)].add(feature.id, feature.value);
  }
  for (size_t place = 0; place < row_.numbers.size(); ++place) {
    const double number = row_.numbers[place];
    if (!counts_.add(place, number) && !std::isnan(number)) add_number(survey_, place, number);
  }
}

proto::RowSurvey RowSurveyor::message() const {
  Survey whole = survey_;
  counts_.for_each(std::bind_front(add_number, std::ref(whole)));
  proto::RowSurvey message = whole.message();
  const std::vector<ColumnProfile> profiles = profiler_.profiles();
  message.mutable_profiles()->Assign(profiles.begin(), profiles.end());
  message.mutable_lists()->Assign(profiler_.list_signs().begin(), profiler_.list_signs().end());
  return message;
}

double RowSurveyor::read_label(std::string_view text) {
  const Schema::Label& rules = plan_.schema.label();
  const bool collects_values =
      rules.loss() == Schema::Label::SOFTMAX ? rules.values().empty() : !rules.positive().empty();
  if (rules.loss() != Schema::Label::SQUARED && !collects_values) return labels_.read(text);
  if (is_missing(text)) fail(ErrorCode::kBadData, "the label {} is a missing value", quote(text));
  if (rules.loss() == Schema::Label::SQUARED) return parse_value(text);
  if (const auto known = spellings_.find(text); known != spellings_.end()) return known->second;
  expect_utf8(text);
  survey_.add_label(std::string(text));
  const double value =
      std::ranges::count(rules.positive(), label_key(text), label_key) != 0 ? 1 : 0;
  if (spellings_.size() < kMaxClasses) spellings_.emplace(text, value);
  return value;
}

}  // namespace flotilla
