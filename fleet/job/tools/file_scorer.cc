#include "flotilla/fleet/job/tools/file_scorer.h"

#include <algorithm>
#include <deque>

#include "flotilla/fleet/job/tools/unknown_ids.h"
#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/row_profiler.h"

namespace flotilla::job {
namespace {

// Of data that can be read only once, this many rows are checked before any is scored.
constexpr size_t kFirstCheckedRows = 1000;

void expect_no_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(ErrorCode::kCancelled, "scoring was cancelled");
}

// Scores are held in this much memory. Data that has more is read a second time, to be checked.
constexpr size_t kMostHeldBytes = size_t{128} << 20;

// Scored rows that wait to be handed on. Of each row it keeps only the kept columns.
class HeldScores {
 public:
  size_t size() const { return rows_.size(); }
  size_t bytes() const { return bytes_; }

  void add(const Row& row, const Prediction* prediction) {
    rows_.push_back({row.kept, prediction != nullptr ? std::optional(*prediction) : std::nullopt});
    bytes_ += sizeof(HeldRow);
    for (const std::string& text : row.kept) bytes_ += sizeof(std::string) + text.size();
    if (prediction != nullptr)
      bytes_ += prediction->label.size() + prediction->probabilities.size() * sizeof(double);
  }

  void release(const std::stop_token& stop, const FileScorer::Use& use) {
    Row row;
    for (HeldRow& held : std::exchange(rows_, {})) {
      expect_no_stop(stop);
      row.kept = std::move(held.kept);
      use(row, held.prediction ? &*held.prediction : nullptr);
    }
  }

 private:
  struct HeldRow {
    std::vector<std::string> kept;
    std::optional<Prediction> prediction;
  };

  std::deque<HeldRow> rows_;
  size_t bytes_ = 0;
};

// A column that training never saw may be kept too.
ReadingPlan plan_for(const DataSchema& schema, const ScoreOptions& options, bool labelled) {
  ReadingPlan plan{SchemaAccess::of(schema.with_layout(options.layout)), labelled};
  if (plan.schema.positions().empty()) {
    for (const Column& column : plan.schema.columns()) plan.schema.add_positions(column.name());
  }
  plan.schema.set_weights_are_optional(options.weight.empty());
  if (labelled && !options.weight.empty()) set_weight_column(options.weight, plan.schema);
  for (const std::string& pattern : options.keep) {
    if (columns_matching(plan.schema, pattern).empty())
      add_column(plan.schema, pattern, Column::IGNORED);
    for (const int column : columns_matching(plan.schema, pattern)) plan.kept.push_back(column);
  }
  return plan;
}

}  // namespace

LoadedModel::LoadedModel(const std::string& model_dir)
    : model_(std::make_shared<const TrainedModel>(
          load_trained_model(model_dir, MappedFile::Residence::kCopied))) {}

const DataSchema& LoadedModel::schema() const { return model_->schema; }

FileScorer::FileScorer(const ScoreOptions& options, bool labelled)
    : files_(expand_paths(options.data)),
      model_(options.model ? *options.model->model_
                           : load_trained_model(options.model_dir, MappedFile::Residence::kMapped)),
      plan_(plan_for(model_.schema, options, labelled)),
      drift_(plan_.schema, options.allow_drift, !files_.pipe_command.empty()),
      max_bad_rows_(options.max_bad_rows) {}

std::vector<std::string> FileScorer::kept_names() const {
  std::vector<std::string> names;
  names.reserve(plan_.kept.size());
  for (const int column : plan_.kept) names.push_back(plan_.schema.columns(column).name());
  return names;
}

void FileScorer::run(const std::stop_token& stop, const Use& use) {
  UnknownIds unknown_ids(model_);
  // One thread reads, and cannot keep more than this many busy.
  constexpr int kMostThreads = 16;
  ScoringPipeline pipeline(model_, std::min(available_cores(), kMostThreads),
                           [&](const Row& row, const Prediction* prediction) {
                             expect_no_stop(stop);
                             if (prediction != nullptr) unknown_ids.add(row);
                             use(row, prediction);
                           });
  read(stop, parser_, bad_rows_, [&](Row& row, bool is_good) { pipeline.add(row, is_good); });
  pipeline.flush();
  if (model_.values && !model_.values->is_intact())
    fail(ErrorCode::kBadData, "the model's file was written over while it was in use");
  unknown_ids.warn();
  if (bad_rows() != 0) log(LogLevel::kWarning, "bad rows skipped: {}", bad_rows());
}

// The scores are held back until the rows have been checked, which for most data is at their end.
void FileScorer::check_and_run(const std::stop_token& stop, const Use& use) {
  const bool is_repeatable = std::ranges::all_of(files_.paths, can_read_again);
  // A listing keeps a pipe command's output, and notices a file that changes between two readings.
  if (is_repeatable && !files_.listing)
    files_.listing = std::make_shared<FileListing>(files_.paths, files_.paths);
  HeldScores held;
  bool is_holding = true;
  run(stop, [&](const Row& row, const Prediction* prediction) {
    if (!is_holding) {
      use(row, prediction);
      return;
    }
    held.add(row, prediction);
    // The last of the first rows is scored only after `read` has checked them.
    is_holding = is_repeatable ? held.bytes() < kMostHeldBytes : held.size() < kFirstCheckedRows;
    if (is_holding) return;
    if (is_repeatable) check_all_rows(stop);
    held.release(stop, use);
  });
  held.release(stop, use);
}

void FileScorer::check_all_rows(const std::stop_token& stop) {
  RowParser parser(plan_);
  parser.skip_category_ids();
  BadRows bad_rows(max_bad_rows_, /*is_quiet=*/true);
  read(stop, parser, bad_rows, [](Row&, bool) {});
}

void FileScorer::read(const std::stop_token& stop, RowParser& parser, BadRows& bad_rows,
                      const UseRow& use) try {
  FileOpener opener(files_, plan_, stop);
  std::vector<ColumnProfiler> whole(plan_.schema.columns_size(), ColumnProfiler(kStoredSampleSize));
  size_t rows = 0;
  Row row;
  for (size_t file = 0; file < files_.paths.size(); ++file) {
    RowProfiler profiler(plan_.schema);
    parser.set_profiler(&profiler);
    const std::unique_ptr<RowCursor> cursor = opener.open(file);
    Format& format = opener.format(file);
    while (const std::optional<RowText> text = cursor->next()) {
      expect_no_stop(stop);
      const bool is_good = bad_rows.parse(parser, {text->text, &format, text->line}, row);
      if (++rows == kFirstCheckedRows && !can_read_again(files_.paths[file]))
        drift_.check(profiler.profiles(), quote(format.file_name()));
      use(row, is_good);
    }
    parser.set_profiler(nullptr);
    const std::vector<ColumnProfile> profiles = profiler.profiles();
    drift_.check(profiles, quote(format.file_name()));
    for (size_t c = 0; c < whole.size(); ++c) whole[c].merge(profiles[c]);
  }
  if (rows == 0) fail_no_rows(files_);
  std::vector<ColumnProfile> profiles;
  profiles.reserve(whole.size());
  for (const ColumnProfiler& column : whole) profiles.push_back(column.profile());
  drift_.check(profiles, "the data");
} catch (const Error& error) {
  if (!model_.is_raw || error.code() != ErrorCode::kBadData) throw;
  fail(error.code(), "{}; the model's slots are {}, in that order unless --columns gives another",
       error.what(), quote_some(model_.network.feed_names));
}

}  // namespace flotilla::job
