#pragma once

#include <chrono>
#include <memory>

#include "flotilla/deploy/cli/train/bookmark.h"
#include "flotilla/deploy/cli/train/output_folder.h"
#include "flotilla/deploy/cli/train/progress_line.h"
#include "flotilla/deploy/cli/train/report.h"

namespace flotilla {

// Trainer 0's account of the whole job: the progress line, metrics.jsonl and report.html.
class History {
 public:
  // The files go into `folder`. `epoch_rows` is over all trainers.
  History(OutputFolder folder, ReportSubject subject, int64_t epochs, int64_t epoch_rows);

  // Takes up the account of an earlier run, whose file is ours or else that of `otherwise`. Records
  // later than the bookmark are dropped.
  void resume(const Bookmark& bookmark, const OutputFolder& otherwise);

  // `seconds` of it were spent in an earlier run.
  void begin_epoch(int64_t epoch, double seconds);

  // These take the epoch's totals so far, over all trainers. The second stops the clock.
  void note_step(double rows, double loss_sum);
  void end_training(double rows, double loss_sum);

  // Adds the time, and the number of examples so far.
  void record_epoch(const Json& record);

  void write_report();

  // Notes the totals of the passes that have ended.
  void add_to(Bookmark& bookmark) const;

  double examples() const { return earlier_.rows; }
  double seconds() const { return earlier_.seconds; }

 private:
  using Clock = std::chrono::steady_clock;

  JobTotals totals_with(double rows, double loss_sum) const;
  void record_point(const JobTotals& now);
  void append(Json record);
  void open_file();

  OutputFolder folder_;
  ReportSubject subject_;
  double job_rows_;
  ProgressLine line_;
  std::unique_ptr<File> file_;
  std::vector<Json> records_;
  int64_t epoch_ = 0;
  Clock::time_point epoch_start_;
  Clock::time_point last_report_ = Clock::now();
  JobTotals earlier_;  // At the end of the last epoch.
  JobTotals last_point_;
  int steps_to_settle_ = 0;  // After resuming, until the other trainers have been heard from.
};

}  // namespace flotilla
