#include "flotilla/fleet/job/output/history.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>

#include "flotilla/fleet/job/output/event_file.h"
#include "flotilla/fleet/job/records/records.h"

namespace flotilla::job {
namespace {

constexpr double kPointsPerJob = 100;
constexpr double kMostSecondsBetweenPoints = 10;
constexpr std::chrono::seconds kReportPeriod{30};
constexpr int kStepsToHearFromAll = 3;

bool has_numbers(const Json& record, std::initializer_list<const char*> keys) {
  return std::ranges::all_of(
      keys, [&](const char* key) { return record.contains(key) && record[key].is_number(); });
}

// A line of metrics.jsonl may have been cut short or edited, which must not stop the job.
bool is_valid_line(const Json& record) {
  if (!has_numbers(record, {"epoch", "examples", "seconds", "loss"}) || !record.contains("kind"))
    return false;
  if (record["kind"] == "progress") return has_numbers(record, {"examples_per_second"});
  return record["kind"] == "epoch" && record.contains("trainers") && record.contains("tables") &&
         std::ranges::all_of(
             record["trainers"],
             [](const Json& one) { return has_numbers(one, {"rows", "seconds"}); }) &&
         std::ranges::all_of(record["tables"], &Json::is_number);
}

}  // namespace

History::History(OutputFolder folder, LeadClaim claim, ReportSubject subject, int64_t epochs,
                 double epoch_rows, std::function<void(const Progress&)> on_progress)
    : folder_(std::move(folder)),
      claim_(std::move(claim)),
      subject_(std::move(subject)),
      epochs_(epochs),
      job_rows_(static_cast<double>(epochs) * epoch_rows),
      on_progress_(std::move(on_progress)) {
  report_progress(Progress::Event::kBaseline, {});
}

void History::resume(const ResumePoint& point, const OutputFolder& fallback,
                     const std::string& eval_data) {
  const proto::TrainingTotals& saved = point.state.totals();
  last_point_ = earlier_ = {saved.examples(), saved.loss_sum(), saved.seconds()};
  epoch_ = point.finished_epochs + 1;
  report_progress(Progress::Event::kBaseline, earlier_);
  const bool is_within_pass = point.is_within_epoch() && !point.state.has_trained();
  const double latest = earlier_.seconds + (is_within_pass ? point.state.seconds() : 0);
  std::ifstream lines((exists(folder_.history_path()) ? folder_ : fallback).history_path());
  for (std::string line; std::getline(lines, line);) {
    Json record = Json::parse(line, nullptr, false);
    if (!is_valid_line(record)) continue;
    if (!eval_data.empty() && record.value("eval_data", Json(eval_data)) != eval_data) {
      record.erase("eval");
      record.erase("eval_data");
      record.erase("curves");
    }
    if (record["kind"] == "progress" ? record["seconds"] <= latest : record["epoch"] < epoch_)
      records_.push_back(std::move(record));
  }
  steps_to_settle_ = is_within_pass ? kStepsToHearFromAll : 0;
  if (claim_.is_current()) open_file();
}

void History::begin_epoch(int64_t epoch, double seconds) {
  epoch_ = epoch;
  epoch_start_ = Clock::now() - std::chrono::duration_cast<Clock::duration>(
                                    std::chrono::duration<double>(seconds));
}

void History::record_step(double rows, double loss_sum, std::optional<double> holdout_loss) {
  const Totals now = totals_with(rows, loss_sum);
  if (steps_to_settle_ != 0) {
    --steps_to_settle_;
    last_point_ = now;
    report_progress(Progress::Event::kBaseline, now);
    return;
  }
  if (records_.empty() || holdout_loss ||
      now.examples - last_point_.examples >= job_rows_ / kPointsPerJob ||
      now.seconds - last_point_.seconds >= kMostSecondsBetweenPoints)
    record_point(now, holdout_loss);
  report_progress(Progress::Event::kStep, now);
}

void History::end_training(double rows, double loss_sum) {
  const bool has_own_point = last_point_.examples > earlier_.examples;
  earlier_ = totals_with(rows, loss_sum);
  if (std::exchange(steps_to_settle_, 0) != 0) {
    last_point_ = earlier_;
    report_progress(Progress::Event::kBaseline, earlier_);
  } else if (earlier_.examples - last_point_.examples >= job_rows_ / kPointsPerJob / 2) {
    record_point(earlier_);
  } else if (has_own_point) {
    last_point_ = earlier_;  // Only whole epochs may share a point.
  }
  report_progress(Progress::Event::kPassEnd, earlier_);
}

void History::record_epoch(const proto::EpochRecord& record, const EpochDetails& details) {
  Json whole = {{"kind", "epoch"},
                {"epoch", epoch_},
                {"examples", static_cast<int64_t>(earlier_.examples)},
                {"seconds", earlier_.seconds}};
  whole.update(epoch_json(record));
  if (details.holdout_loss) whole["holdout_loss"] = *details.holdout_loss;
  if (!details.curves.is_null()) whole["curves"] = details.curves;
  for (const proto::Contribution& contribution : details.contributions)
    whole["contributions"].push_back(message_json(contribution));
  append(std::move(whole));
}

void History::finish(const proto::EpochRecord& kept) {
  write_report(&kept);
  report_progress(Progress::Event::kJobEnd, earlier_);
}

void History::report_progress(Progress::Event event, const Totals& done) const {
  if (on_progress_) on_progress_({event, std::min(epoch_, epochs_), epochs_, job_rows_, done});
}

// Until the job has finished, no epoch is known to be kept.
void History::write_report(const proto::EpochRecord* kept) {
  const std::string page =
      with_unfinished_notice(report_html(subject_, records_, kept), kept == nullptr);
  if (claim_.is_current()) write_whole_file(folder_.report_path(), page);
  last_report_ = Clock::now();
}

Totals History::totals_with(double rows, double loss_sum) const {
  return {earlier_.examples + rows, earlier_.loss_sum + loss_sum,
          earlier_.seconds + std::chrono::duration<double>(Clock::now() - epoch_start_).count()};
}

void History::record_point(const Totals& now, std::optional<double> holdout_loss) {
  const double rows = now.examples - last_point_.examples;
  if (rows <= 0) return;
  const Totals last = std::exchange(last_point_, now);
  Json point = {{"kind", "progress"},
                {"epoch", epoch_},
                {"examples", static_cast<int64_t>(now.examples)},
                {"seconds", now.seconds},
                {"loss", (now.loss_sum - last.loss_sum) / rows},
                {"examples_per_second", rows / (now.seconds - last.seconds)}};
  if (holdout_loss) point["holdout_loss"] = *holdout_loss;
  append(std::move(point));
}

void History::open_file() {
  std::string text;
  for (const Json& record : records_) text += json_text(record, -1);
  write_whole_file(folder_.history_path(), text);
  file_ = std::make_unique<File>(folder_.history_path(), O_WRONLY | O_APPEND);

  std::string events = event_file_head();
  for (const Json& record : records_) events += event_bytes(record);
  make_folders(folder_.events_path());
  write_whole_file(folder_.events_path() / kEventFile, events);
  events_ = std::make_unique<File>(folder_.events_path() / kEventFile, O_WRONLY | O_APPEND);
}

void History::append(Json record) {
  if (!claim_.is_current()) return;
  if (!file_) open_file();
  const std::string line = json_text(record, -1);
  file_->write(std::as_bytes(std::span(line)));
  const std::string event = event_bytes(record);
  events_->write(std::as_bytes(std::span(event)));
  records_.push_back(std::move(record));
  if (Clock::now() - last_report_ >= kReportPeriod) write_report(nullptr);
}

}  // namespace flotilla::job
