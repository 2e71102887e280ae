#pragma once

#include "flotilla/fleet/job/output/history.h"
#include "flotilla/fleet/job/output/kept_model.h"
#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Fills the output folder on trainer 0: the history, the model to keep, and in the end the summary.
class OutputWriter {
 public:
  using SaveModel = std::function<void(const OutputFolder&)>;

  // Takes up what earlier runs left, as far as `resume`. It keeps the last and the best epoch in
  // that state. `options`, `control` and `resume` must outlive it.
  OutputWriter(const TrainOptions& options, const TrainControl& control,
               const ReportSubject& subject, int64_t epoch_rows, ResumePoint& resume,
               SaveModel save_model);

  History& history() { return *history_; }

  // Records an epoch. With `keep_best`, it also saves the model if that is the best so far.
  void end_epoch(proto::EpochRecord record);

  // Moves the files into place, and marks the job as finished. It must be the last call.
  TrainSummary finish(int64_t restarts);

 private:
  void keep_if_best(const proto::EpochRecord& record);

  const TrainOptions& options_;
  OutputFolder output_;
  Json identity_;
  proto::ResumeState& state_;
  SaveModel save_model_;
  std::unique_ptr<KeptModel> kept_;
  std::unique_ptr<History> history_;
};

}  // namespace flotilla::job
