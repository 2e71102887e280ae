#include "flotilla/deploy/train/history.h"

#include <fcntl.h>
#include <fmt/core.h>

namespace flotilla {
namespace {

constexpr double kPointsPerJob = 100;
constexpr double kMostSecondsBetweenPoints = 10;
constexpr std::chrono::seconds kReportPeriod{30};

}  // namespace

History::History(OutputFolder folder, ReportSubject subject, int64_t epochs, int64_t epoch_rows)
    : folder_(std::move(folder)),
      subject_(std::move(subject)),
      job_rows_(static_cast<double>(epochs) * static_cast<double>(epoch_rows)),
      line_(epochs) {}

void History::begin_epoch(int64_t epoch) {
  epoch_ = epoch;
  epoch_start_ = Clock::now();
}

void History::note_step(double rows, double loss_sum) {
  const Totals now = totals_with(rows, loss_sum);
  if (records_.empty() || now.rows - last_point_.rows >= job_rows_ / kPointsPerJob ||
      now.seconds - last_point_.seconds >= kMostSecondsBetweenPoints)
    record_point(now);
  line_.show(
      {epoch_, now.rows / job_rows_, now.seconds, recent_.examples_per_second, recent_.loss});
}

void History::end_training(double rows, double loss_sum) {
  earlier_ = totals_with(rows, loss_sum);
  // What is left over is too little for a point of its own, and must not join the next epoch's.
  if (earlier_.rows - last_point_.rows >= job_rows_ / kPointsPerJob / 2) record_point(earlier_);
  last_point_ = earlier_;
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

History::Totals History::totals_with(double rows, double loss_sum) const {
  return {earlier_.rows + rows, earlier_.loss_sum + loss_sum,
          earlier_.seconds + std::chrono::duration<double>(Clock::now() - epoch_start_).count()};
}

void History::record_point(const Totals& now) {
  const double rows = now.rows - last_point_.rows;
  if (rows <= 0) return;
  recent_.examples_per_second = rows / (now.seconds - last_point_.seconds);
  recent_.loss = (now.loss_sum - last_point_.loss_sum) / rows;
  last_point_ = now;
  append({{"kind", "progress"},
          {"epoch", epoch_},
          {"examples", static_cast<int64_t>(now.rows)},
          {"seconds", now.seconds},
          {"loss", recent_.loss},
          {"examples_per_second", recent_.examples_per_second}});
}

void History::append(Json record) {
  if (!file_) {
    make_folders(folder_.path());
    file_.emplace(folder_.history_path(), O_WRONLY | O_CREAT | O_TRUNC);
  }
  const std::string line = json_text(record, -1);
  file_->write(std::as_bytes(std::span(line)));
  records_.push_back(std::move(record));
  if (Clock::now() - last_report_ >= kReportPeriod) write_report();
}

}  // namespace flotilla
