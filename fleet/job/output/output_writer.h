#pragma once

#include "flotilla/fleet/job/output/history.h"
#include "flotilla/fleet/job/output/kept_model.h"
#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Fills the output folder on trainer 0: the history, the model to keep, and in the end the summary.
class OutputWriter {
 public:
  // What the writer needs of the trainer.
  struct Model {
    // Saves the current model and training state into the folder. Here and below, the epoch's
    // record says how it is calibrated.
    std::function<void(const OutputFolder&, const proto::EpochRecord&)> save;
    // Makes the model of one folder's training state, in another folder.
    std::function<void(const OutputFolder& from, const OutputFolder& to, const proto::EpochRecord&)>
        remake;
    // Scores a folder's model on the held-out rows. Returns nothing if they cannot all be read
    // here.
    std::function<std::optional<Metrics>(const OutputFolder&)> score;
  };

  struct Run {
    const TrainOptions& options;
    const TrainControl& control;
    const OutputFolder& output;
    LeadClaim claim;      // Once it is not current, no other owner's file is changed.
    ResumePoint& resume;  // The writer keeps the last and the best epoch in its state.
    int64_t epochs;
    double epoch_rows;      // Over all trainers.
    bool is_watched;        // Whether held-out training rows choose the epoch to keep.
    std::string eval_data;  // A hash of the held-out rows. It is empty if there are none.
  };

  // Takes up what earlier runs left, as far as `run.resume`. All that `run` refers to must outlive
  // the writer.
  OutputWriter(const Run& run, const ReportSubject& subject, Model model);

  History& history() { return *history_; }

  // Records an epoch, and saves its model if the best one is kept and this is the best so far.
  // Under the watch, `is_best` says whether it is.
  void end_epoch(proto::EpochRecord record, const EpochDetails& details, bool is_best);

  // Moves the files into place, and marks the job as finished. It must be the last call.
  TrainSummary finish(int64_t restarts);

 private:
  bool is_current(const proto::EpochRecord& record) const;
  void adopt_best_model(const ResumePoint& resume);
  void score_kept_model_again();
  void keep_if_best(const proto::EpochRecord& record, bool is_best);
  void keep(const proto::EpochRecord& record);
  void announce(const TrainSummary& summary) const;

  const TrainOptions& options_;
  const OutputFolder& output_;
  LeadClaim claim_;
  Json identity_;
  bool is_held_out_;
  bool is_watched_;
  proto::ResumeState& state_;
  std::string eval_data_;
  Model model_;
  std::unique_ptr<KeptModel> kept_;
  std::unique_ptr<History> history_;
};

}  // namespace flotilla::job
