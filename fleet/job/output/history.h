#pragma once

#include <chrono>
#include <memory>

#include "flotilla/fleet/job/output/lead_claim.h"
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/output/report.h"
#include "flotilla/fleet/job/records/resume_point.h"
#include "flotilla/fleet/progress.h"

namespace flotilla::job {

// What the report shows of an epoch, beyond its record.
struct EpochDetails {
  Json curves;  // See Evaluation::curves. They are of the evaluation data, if there is any.
  std::optional<double> holdout_loss;  // As training reports its own.
  std::vector<proto::Contribution> contributions;
};

// Trainer 0's account of the whole job. It reports progress, and writes metrics.jsonl,
// report.html and TensorBoard's events.
class History {
 public:
  // The files go into `folder`, for as long as the claim is current. `epoch_rows` counts the rows
  // of all trainers. `on_progress` may be empty.
  History(OutputFolder folder, LeadClaim claim, ReportSubject subject, int64_t epochs,
          double epoch_rows, std::function<void(const Progress&)> on_progress);

  // Takes up an earlier run's metrics.jsonl, from this history's folder or else from `fallback`.
  // Records that are later than `point` are dropped, and so are scores on other held-out rows than
  // those that `eval_data` is the hash of.
  void resume(const ResumePoint& point, const OutputFolder& fallback, const std::string& eval_data);

  // Starts the clock. An earlier run has already spent `seconds` on this epoch.
  void begin_epoch(int64_t epoch, double seconds);

  // Both take the epoch's sums so far, over all trainers. The second stops the clock.
  void record_step(double rows, double loss_sum, std::optional<double> holdout_loss);
  void end_training(double rows, double loss_sum);

  void record_epoch(const proto::EpochRecord& record, const EpochDetails& details);

  // Writes the final report, which is of the epoch whose model is kept.
  void finish(const proto::EpochRecord& kept);

  // Returns the sums of the training passes that have ended.
  const Totals& totals() const { return earlier_; }

 private:
  using Clock = std::chrono::steady_clock;

  Totals totals_with(double rows, double loss_sum) const;
  void report_progress(Progress::Event event, const Totals& done) const;
  void record_point(const Totals& now, std::optional<double> holdout_loss = std::nullopt);
  void append(Json record);
  void open_file();
  void write_report(const proto::EpochRecord* kept);

  OutputFolder folder_;
  LeadClaim claim_;
  ReportSubject subject_;
  int64_t epochs_;
  double job_rows_;
  std::function<void(const Progress&)> on_progress_;
  std::unique_ptr<File> file_;
  std::unique_ptr<File> events_;
  std::vector<Json> records_;  // The lines of metrics.jsonl.
  int64_t epoch_ = 1;
  Clock::time_point epoch_start_;
  Clock::time_point last_report_ = Clock::now();
  Totals earlier_;     // The totals at the end of the last training pass.
  Totals last_point_;  // The totals at the last "progress" record.
  // After resuming, the totals are too low for this many steps, until all trainers have reported.
  int steps_to_settle_ = 0;
};

}  // namespace flotilla::job
