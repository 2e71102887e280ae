#pragma once

#include <string>

namespace flotilla {

// Has the processes that we start show progress as this one would.
void pass_on_progress_style();

struct JobProgress {
  int64_t epoch = 0;
  double share_done = 0;
  double seconds = 0;  // Spent training.
  double examples_per_second = 0;
  double loss = 0;
};

// On a terminal, one line that is redrawn. Elsewhere, a line in the log now and then.
class ProgressLine {
 public:
  explicit ProgressLine(int64_t epochs);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // It may be called at every step.
  void show(const JobProgress& progress);

  // Says what the job is doing between steps.
  void show_activity(const std::string& text) const;

 private:
  int64_t epochs_;
  bool is_live_;
  double due_;  // In seconds of training.
};

}  // namespace flotilla
