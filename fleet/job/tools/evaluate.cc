// Measures a saved model's quality on labelled files.
#include <map>

#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/schema_text.h"
#include "flotilla/fleet/job/tools/file_scorer.h"
#include "flotilla/fleet/tools.h"

namespace flotilla::job {
namespace {

constexpr size_t kMostBreakdowns = 1000;

void check_evaluation(const ScoreOptions& options, const FileScorer& scorer) {
  if (scorer.model().is_raw)
    fail(ErrorCode::kConfiguration,
         "a model of Paddle's does not say what its label is, so it can only predict");
  const double rate = options.negative_rate.value_or(1);
  if (!(rate > 0 && rate <= 1))
    fail(ErrorCode::kConfiguration, "--negative-rate is {}; it must be above 0 and at most 1",
         rate);
  if (scorer.schema().loss() != Loss::kLogistic && (rate != 1 || !options.group.empty()))
    fail(ErrorCode::kConfiguration, "--group and --negative-rate are only for the logistic loss");
  if (scorer.schema().labels().size() > 1 && rate != 1)
    fail(ErrorCode::kConfiguration, "--negative-rate is only for one label");
  if (scorer.kept_names().size() != options.keep.size())
    fail(ErrorCode::kConfiguration, "--group and --by must each name one column");
}

}  // namespace

Metrics evaluate(const ScoreOptions& options, const std::stop_token& stop) {
  ScoreOptions reading = options;
  reading.keep = {options.group, options.by};
  std::erase(reading.keep, "");
  FileScorer scorer(reading, true);
  check_evaluation(reading, scorer);

  Evaluation whole(scorer.schema());
  std::map<std::string, Evaluation> parts;
  scorer.run(stop, [&](const Row& row, const Prediction* prediction) {
    if (prediction == nullptr) return;
    const std::string* group = options.group.empty() ? nullptr : &row.kept.front();
    whole.add(*prediction, row, group);
    if (options.by.empty()) return;
    parts.try_emplace(row.kept.back(), scorer.schema()).first->second.add(*prediction, row, group);
    if (parts.size() > kMostBreakdowns) {
      fail(ErrorCode::kConfiguration, "--by is {}, which has more values than the limit of {}",
           quote(options.by), kMostBreakdowns);
    }
  });
  if (whole.rows() == 0) fail(ErrorCode::kBadData, "every row of the data is bad");
  log_label_counts(scorer.schema(), scorer.labels().counts(), "--data");

  const double rate = options.negative_rate ? *options.negative_rate : whole.likely_negative_rate();
  if (!options.negative_rate) log_negative_rate(scorer.schema(), rate, "--data");
  whole.set_negative_rate(rate);
  Metrics metrics = whole.metrics(scorer.bad_rows());
  warn_of_one_class(metrics);
  if (!options.group.empty() && !metrics.grouped_auc)
    log(LogLevel::kWarning, "there is no grouped AUC, because no group has both labels");
  for (auto& [value, part] : parts) {
    part.set_negative_rate(rate);
    metrics.by.emplace_back(part.metrics()).name = value;
  }
  return metrics;
}

}  // namespace flotilla::job
