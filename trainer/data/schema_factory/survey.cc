#include "flotilla/trainer/data/schema_factory/survey.h"

#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/data/rows/batch_builder.h"
#include "flotilla/trainer/data/rows/file_opener.h"

namespace flotilla {
namespace {

// Reads files one by one into a survey.
class Surveyor {
 public:
  Surveyor(const DataFiles& files, const Schema& schema, const SurveyOptions& options)
      : options_(options),
        plan_{.schema = schema,
              .labelled = label_column(schema).has_value(),
              .insists_on_format = options.insists_on_format},
        opener_(files, plan_),
        parser_(plan_, [this](std::string_view text) { return read_label(text); }),
        survey_(schema, options.sample_size) {
    if (options.keeps_decoded_copies) opener_.keep_decoded_copies();
  }

  void read(size_t file) {
    constexpr int64_t kHopelessRows = 100'000;
    if (survey_.rows == options_.most_rows) return;
    RowProfiler profiler(plan_.schema, options_.sample_size);
    parser_.set_profiler(&profiler);
    const std::unique_ptr<RowCursor> cursor = opener_.open(file);
    Format& format = opener_.format(file);
    while (survey_.rows < options_.most_rows) {
      const std::optional<RowText> text = cursor->next();
      if (!text) {
        opener_.finish(file, *cursor);
        break;
      }
      try {
        parser_.parse({text->text, &format, text->line}, row_);
        add_row();
      } catch (const Error& error) {
        if (!options_.skips_bad_rows) throw;
        if (survey_.bad_rows++ == 0) survey_.first_error = error.what();
        if (survey_.bad_rows == kHopelessRows) expect_good_row();
      }
    }
    parser_.set_profiler(nullptr);

    const std::vector<ColumnProfile> profiles = profiler.profiles();
    if (options_.drift != nullptr) options_.drift->check(profiles, quote(format.file_name()));
    proto::RowSurvey own;
    own.mutable_profiles()->Assign(profiles.begin(), profiles.end());
    own.mutable_lists()->Assign(profiler.list_signs().begin(), profiler.list_signs().end());
    survey_.merge(own);
  }

  void expect_good_row() const {
    if (survey_.rows == 0 && survey_.bad_rows != 0)
      throw Error(ErrorCode::kBadData, survey_.first_error);
  }

  Survey& survey() { return survey_; }

 private:
  double read_label(std::string_view text) {
    const Schema::Label& rules = plan_.schema.label();
    const bool collects_values =
        rules.loss() == Schema::Label::SOFTMAX ? rules.values().empty() : !rules.positive().empty();
    if (rules.loss() != Schema::Label::SQUARED && !collects_values) return reader_.read(text);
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

  void add_row() {
    ++survey_.rows;
    survey_.values += std::ssize(row_.numbers) + std::ssize(row_.features);
    Moments* moments = survey_.numbers.data();
    for (const double number : row_.numbers) {
      moments++->add(number);
      moments++->add(cached_signed_log(number));
    }
  }

  const SurveyOptions& options_;
  ReadingPlan plan_;
  FileOpener opener_;
  RowParser parser_;
  LabelReader reader_{plan_.schema.label()};
  Survey survey_;
  Row row_;
  std::set<std::string, std::less<>> spellings_;  // Those that the survey has been given.
};

}  // namespace

Survey::Survey(const Schema& schema, size_t sample_size)
    : columns(schema.columns_size(), ColumnProfiler(sample_size)), lists(schema.columns_size()) {
  size_t count = 0;
  for (const Column& column : schema.columns())
    count += column.role() == Column::NUMBERS ? column.width() : 0;
  numbers.resize(2 * count);
  for (auto& signs : lists) signs.mutable_with_separator()->Resize(kListSeparators.size(), 0);
}

void Survey::merge(const proto::RowSurvey& other) {
  rows += other.rows();
  values += other.values();
  for (int i = 0; i < other.numbers_size(); ++i) numbers.at(i).merge(other.numbers(i));
  label.merge(other.label());
  for (const std::string& text : other.labels()) add_label(text);
  for (int c = 0; c < other.profiles_size(); ++c) columns.at(c).merge(other.profiles(c));
  for (int c = 0; c < other.lists_size(); ++c) {
    proto::RowSurvey::ListSigns& own = lists.at(c);
    const proto::RowSurvey::ListSigns& theirs = other.lists(c);

    own.set_bracketed(own.bracketed() + theirs.bracketed());
    for (int i = 0; i < own.with_separator_size(); ++i)
      own.set_with_separator(i, own.with_separator(i) + theirs.with_separator().at(i));
  }
}

proto::RowSurvey Survey::message() const {
  proto::RowSurvey message;
  message.set_rows(rows);
  message.set_values(values);
  for (const Moments& moments : numbers) *message.add_numbers() = moments.message();
  *message.mutable_label() = label.message();
  for (const auto& [key, text] : labels) message.add_labels(text);
  for (const ColumnProfiler& column : columns) *message.add_profiles() = column.profile();
  message.mutable_lists()->Assign(lists.begin(), lists.end());
  return message;
}

std::vector<ColumnProfile> Survey::profiles() const {
  std::vector<ColumnProfile> all;
  all.reserve(columns.size());
  for (const ColumnProfiler& column : columns) all.push_back(column.profile());
  return all;
}

void Survey::add_label(const std::string& text) {
  std::string& kept = labels.try_emplace(label_key(text), text).first->second;
  kept = std::min(kept, text);
  // One more than the limit shows that there are too many.
  if (labels.size() > kMaxClasses + 1) labels.erase(std::prev(labels.end()));
}

Survey survey_files(const DataFiles& files, const Schema& schema, const SurveyOptions& options) {
  const bool takes_turns = options.group != nullptr && !options.is_sharded;
  Surveyor surveyor(files, schema, options);
  for (size_t file = 0; file < files.paths.size(); ++file) {
    if (!takes_turns || files.listing->reader_of(file, options.group->worker_num()) ==
                            options.group->worker_index())
      surveyor.read(file);
  }
  Survey whole = surveyor.survey();
  if (options.group != nullptr) {
    whole = Survey(schema, options.sample_size);
    const std::string own = surveyor.survey().message().SerializeAsString();
    for (const Tensor& bytes : options.group->all_gather(tensor_of_bytes(own))) {
      proto::RowSurvey given;
      if (!given.ParseFromString(std::string(bytes_in_tensor(bytes))))
        fail(ErrorCode::kBadData, "a trainer's survey is damaged");
      whole.merge(given);
    }
  }
  if (whole.rows == 0) surveyor.expect_good_row();
  return whole;
}

}  // namespace flotilla
