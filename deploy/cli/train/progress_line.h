#pragma once

#include <string>

namespace flotilla {

// Has the processes that we start show progress as this one would.
void pass_on_progress_style();

// Over all trainers, since the job began.
struct JobTotals {
  double rows = 0;
  double loss_sum = 0;
  double seconds = 0;  // Spent training.
};

// On a terminal, one line that is redrawn. Elsewhere, a line in the log now and then.
class ProgressLine {
 public:
  ProgressLine(int64_t epochs, double job_rows);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // What came before counts towards neither the speed nor the loss.
  void start_from(const JobTotals& totals);

  // It may be called at every step.
  void show(int64_t epoch, const JobTotals& now);

  // Says what the job is doing between steps.
  void show_activity(const std::string& text) const;

 private:
  int64_t epochs_;
  double job_rows_;
  bool is_live_;
  double due_ = 0;  // In seconds of training.
  JobTotals window_start_;
  JobTotals next_window_start_;
};

}  // namespace flotilla
