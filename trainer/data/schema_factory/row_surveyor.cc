#include "flotilla/trainer/data/schema_factory/row_surveyor.h"

#include "flotilla/trainer/data/rows/batch_builder.h"

namespace flotilla {

RowSurveyor::RowSurveyor(const ReadingPlan& plan, const SurveyOptions& options, Format& format)
    : plan_(plan),
      options_(options),
      format_(format),
      parser_(plan, [this](std::string_view text) { return read_label(text); }),
      labels_(plan.schema.label()),
      profiler_(plan.schema, options.sample_size),
      survey_(plan.schema, options.sample_size) {
  parser_.set_profiler(&profiler_);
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
  Moments* moments = survey_.numbers.data();
  for (const double number : row_.numbers) {
    moments++->add(number);
    moments++->add(cached_signed_log(number));
  }
}

proto::RowSurvey RowSurveyor::message() const {
  proto::RowSurvey message = survey_.message();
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
  if (rules.loss() == Schema::Label::SQUARED) {
    survey_.label.add(parse_value(text));
  } else if (!spellings_.contains(text)) {
    expect_utf8(text);
    survey_.add_label(std::string(text));
    if (spellings_.size() < kMaxClasses) spellings_.emplace(text);
  }
  return 0;
}

}  // namespace flotilla
