#include "flotilla/deploy/cli/train/history.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

namespace flotilla {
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
bool is_whole(const Json& record) {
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

History::History(OutputFolder folder, ReportSubject subject, int64_t epochs, int64_t epoch_rows)
    : folder_(std::move(folder)),
      subject_(std::move(subject)),
      job_rows_(static_cast<double>(epochs) * static_cast<double>(epoch_rows)),
      line_(epochs, job_rows_) {}

void History::resume(const Bookmark& bookmark, const OutputFolder& otherwise) {
  if (const Json totals = bookmark.note("totals"); totals.is_object())
    last_point_ = earlier_ = {totals.at("examples"), totals.at("loss_sum"), totals.at("seconds")};
  line_.start_from(earlier_);
  const bool is_trained = bookmark.note("trained").is_object();
  const double latest =
      earlier_.seconds + (is_trained || bookmark.rows == 0 ? 0 : bookmark.seconds);
  epoch_ = bookmark.finished_epochs + 1;
  std::ifstream lines((exists(folder_.history_path()) ? folder_ : otherwise).history_path());
  for (std::string line; std::getline(lines, line);) {
    Json record = Json::parse(line, nullptr, false);
    if (!is_whole(record)) continue;
    if (record["kind"] == "progress" ? record["seconds"] <= latest : record["epoch"] < epoch_)
      records_.push_back(std::move(record));
  }
  steps_to_settle_ = bookmark.rows != 0 && !is_trained ? kStepsToHearFromAll : 0;
  open_file();
}

void History::add_to(Bookmark& bookmark) const {
  bookmark.set_note("totals", {{"examples", earlier_.rows},
                               {"loss_sum", earlier_.loss_sum},
                               {"seconds", earlier_.seconds}});
}

void History::begin_epoch(int64_t epoch, double seconds) {
  epoch_ = epoch;
  epoch_start_ = Clock::now() - std::chrono::duration_cast<Clock::duration>(
                                    std::chrono::duration<double>(seconds));
}

void History::note_step(double rows, double loss_sum) {
  const JobTotals now = totals_with(rows, loss_sum);
  if (steps_to_settle_ != 0) {
    --steps_to_settle_;
    last_point_ = now;
    line_.start_from(now);
    return;
  }
  if (records_.empty() || now.rows - last_point_.rows >= job_rows_ / kPointsPerJob ||
      now.seconds - last_point_.seconds >= kMostSecondsBetweenPoints)
    record_point(now);
  line_.show(epoch_, now);
}

void History::end_training(double rows, double loss_sum) {
  const bool has_own_point = last_point_.rows > earlier_.rows;
  earlier_ = totals_with(rows, loss_sum);
  if (std::exchange(steps_to_settle_, 0) != 0) {
    last_point_ = earlier_;
    line_.start_from(earlier_);
  } else if (earlier_.rows - last_point_.rows >= job_rows_ / kPointsPerJob / 2) {
    record_point(earlier_);
  } else if (has_own_point) {
    last_point_ = earlier_;  // Only whole epochs may share a point.
  }
  line_.show_activity(fmt::format("finishing epoch {}", epoch_));
}

void History::record_epoch(const Json& record) {
  Json whole = {{"kind", "epoch"},
                {"epoch", epoch_},
                {"examples", static_cast<int64_t>(examples())},
                {"seconds", seconds()}};
  whole.update(record);
  append(std::move(whole));
}

void History::write_report() {
  write_whole_file(folder_.report_path(), report_html(subject_, records_));
  last_report_ = Clock::now();
}

JobTotals History::totals_with(double rows, double loss_sum) const {
  return {earlier_.rows + rows, earlier_.loss_sum + loss_sum,
          earlier_.seconds + std::chrono::duration<double>(Clock::now() - epoch_start_).count()};
}

void History::record_point(const JobTotals& now) {
  const double rows = now.rows - last_point_.rows;
  if (rows <= 0) return;
  const JobTotals last = std::exchange(last_point_, now);
  append({{"kind", "progress"},
          {"epoch", epoch_},
          {"examples", static_cast<int64_t>(now.rows)},
          {"seconds", now.seconds},
          {"loss", (now.loss_sum - last.loss_sum) / rows},
          {"examples_per_second", rows / (now.seconds - last.seconds)}});
}

void History::open_file() {
  std::string text;
  for (const Json& record : records_) text += json_text(record, -1);
  write_whole_file(folder_.history_path(), text);
  file_ = std::make_unique<File>(folder_.history_path(), O_WRONLY | O_APPEND);
}

void History::append(Json record) {
  if (!file_) open_file();
  const std::string line = json_text(record, -1);
  file_->write(std::as_bytes(std::span(line)));
  records_.push_back(std::move(record));
  if (Clock::now() - last_report_ >= kReportPeriod) write_report();
}

}  // namespace flotilla
