// The progress of job::train, and a way to show it.
#pragma once

#include <cstdint>
#include <string>

namespace flotilla::job {

// Sums over all trainers since the job began, across restarts.
struct Totals {
  double examples = 0;
  double loss_sum = 0;
  double seconds = 0;  // The time spent in training, without evaluation and saving.
};

struct Progress {
  enum class Event {
    kBaseline,  // Rates should be measured from these totals on. Every run starts with this event.
    kStep,      // A step has been taken.
    kPassEnd,   // An epoch's training has ended, and its evaluation and saving follow.
    kJobEnd,    // The last epoch is finished.
  };

  Event event = Event::kBaseline;
  int64_t epoch = 0;  // It counts from 1.
  int64_t epochs = 0;
  double total_examples = 0;  // The rows of all epochs together, with any bad ones.
  Totals done = {};
};

// Returns "live" if standard error is a terminal, and otherwise "plain". FLOTILLA_PROGRESS
// overrides that choice.
std::string progress_style();

// Shows progress as `flotilla train` does. The live style redraws one line under the log, and the
// plain style logs a line every ten seconds. Use it from one thread at a time.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Give it every event of a run, in order.
  void show(const Progress& progress);

 private:
  void show_step(const Progress& progress);

  bool is_live_ = false;
  double next_due_seconds_ = 0;  // In seconds of training.
  Totals window_start_;          // The speed and the loss that are shown count from here.
  Totals next_window_start_;
};

}  // namespace flotilla::job
