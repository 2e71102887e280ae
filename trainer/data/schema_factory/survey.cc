#include "flotilla/trainer/data/schema_factory/survey.h"

#include <algorithm>
#include <deque>

#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/data/rows/file_opener.h"
#include "flotilla/trainer/data/rows/parallel_rows.h"
#include "flotilla/trainer/data/schema_factory/row_surveyor.h"

namespace flotilla {
namespace {

// One thread reads for all the others, so more than a few would only wait. Each thread has sums of
// its own, which for very long vectors are large.
int threads_for(const Survey& survey, const SurveyOptions& options) {
  constexpr size_t kMostThreads = 8;
  constexpr size_t kMostBytes = 64 << 20;
  if (options.most_rows != INT64_MAX) return 1;
  if (options.threads != 0) return options.threads;
  const size_t fitting = kMostBytes / ((survey.numbers.size() + 1) * sizeof(Moments));
  return static_cast<int>(std::clamp<size_t>(
      std::min<size_t>(std::thread::hardware_concurrency(), fitting), 1, kMostThreads));
}

// Reads files one by one into a survey.
class FileSurveyor {
 public:
  FileSurveyor(const DataFiles& files, const Schema& schema, const SurveyOptions& options)
      : options_(options),
        plan_{.schema = schema,
              .labelled = label_column(schema).has_value(),
              .insists_on_format = options.insists_on_format},
        opener_(files, plan_),
        survey_(schema, options.sample_size),
        threads_(threads_for(survey_, options)) {
    if (options.keeps_decoded_copies) opener_.keep_decoded_copies();
  }

  void read(size_t file) {
    if (survey_.rows == options_.most_rows) return;
    const std::unique_ptr<RowCursor> cursor = opener_.open(file);
    std::vector<std::unique_ptr<Format>> formats;
    std::deque<RowSurveyor> parts;
    parts.emplace_back(plan_, options_, opener_.format(file));
    const bool has_ended = read_first_rows(*cursor, parts.front());
    const bool has_enough = survey_.rows + parts.front().good_rows() == options_.most_rows;
    if (!has_ended && !has_enough) {
      // The cursor's own format finds the rows' ends, so the first part cannot go on with it.
      const FileHead head = opener_.read_head(file);
      for (int member = 0; member < threads_; ++member) {
        formats.push_back(opener_.make_format_from(file, head));
        parts.emplace_back(plan_, options_, *formats.back());
      }
      if (!team_) team_.emplace(threads_);
      use_rows_in_parallel(*cursor, *team_, threads_,
                           [&](int member, const RowText& row) { parts[member + 1].add(row); });
    }
    if (!has_enough) opener_.finish(file, *cursor);
    add_file(parts, opener_.format(file).file_name());
  }

  Survey& survey() { return survey_; }

 private:
  // Reads on this thread until threads are worth starting, and some row has been good. Returns
  // whether the file has ended.
  bool read_first_rows(RowCursor& cursor, RowSurveyor& part) const {
    constexpr size_t kSmallFileBytes = 256 << 10;
    constexpr int64_t kHopelessRows = 100'000;
    for (size_t bytes = 0;;) {
      const int64_t good_rows = survey_.rows + part.good_rows();
      if (good_rows == options_.most_rows) return false;
      if (good_rows != 0 && threads_ > 1 && bytes > kSmallFileBytes) return false;
      if (good_rows == 0 && survey_.bad_rows + part.bad_rows() >= kHopelessRows)
        throw Error(ErrorCode::kBadData,
                    survey_.bad_rows != 0 ? survey_.first_error : part.first_error());
      const std::optional<RowText> row = cursor.next();
      if (!row) return true;
      part.add(*row);
      bytes += row->text.size();
    }
  }

  void add_file(const std::deque<RowSurveyor>& parts, const std::string& name) {
    if (survey_.bad_rows == 0)
      survey_.first_error =
          std::ranges::min_element(parts, {}, &RowSurveyor::first_bad_line)->first_error();
    Survey file(plan_.schema, options_.sample_size);
    for (const RowSurveyor& part : parts) {
      file.merge(part.message());
      survey_.bad_rows += part.bad_rows();
    }
    if (options_.drift != nullptr) options_.drift->check(file.profiles(), quote(name));
    survey_.merge(file.message());
  }

  const SurveyOptions& options_;
  ReadingPlan plan_;
  FileOpener opener_;
  Survey survey_;
  int threads_;
  std::optional<ThreadTeam> team_;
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
  FileSurveyor surveyor(files, schema, options);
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
  if (whole.rows == 0 && surveyor.survey().bad_rows != 0)
    throw Error(ErrorCode::kBadData, surveyor.survey().first_error);
  return whole;
}

}  // namespace flotilla
