#pragma once

#include "flotilla/deploy/cli/train/history.h"
#include "flotilla/deploy/cli/train/kept_model.h"
#include "flotilla/deploy/cli/train/train_options.h"

namespace flotilla {

// What trainer 0 makes of a job: its history, the model to keep, and in the end the summary.
class JobOutcome {
 public:
  using SaveModel = std::function<void(const OutputFolder&)>;

  // It takes up what earlier runs left, as far as the bookmark, in which it keeps its own notes.
  JobOutcome(const TrainOptions& options, const ReportSubject& subject, int64_t epoch_rows,
             Bookmark& bookmark, SaveModel save_model);

  History& history() { return *history_; }

  // With --keep-best, it saves the epoch's model if that is the best so far.
  void end_epoch(int64_t epoch, Json record);

  // Fills the output folder. It is the last call.
  void finish(int64_t restarts);

 private:
  const TrainOptions& options_;
  OutputFolder output_;
  Json job_;
  Bookmark& bookmark_;
  SaveModel save_model_;
  std::unique_ptr<KeptModel> kept_;
  std::unique_ptr<History> history_;
};

}  // namespace flotilla
