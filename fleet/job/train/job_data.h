#pragma once

#include "flotilla/fleet/train.h"
#include "flotilla/trainer/data/datasets/holdout_dataset.h"

namespace flotilla::job {

// The training rows or the held-out rows, as all trainers share them. Every trainer must make each
// call.
class JobData {
 public:
  // With kChecking, the training rows are read in their own order, to find any bad ones.
  enum class Use { kTraining, kChecking, kEvaluation };

  // With kAlone, the constructor makes no collective call. It is for a slice that is taken over
  // when the others have their shares already.
  enum class Sharing { kTogether, kAlone };

  // Only training uses `batch_size`.
  JobData(Use use, const TrainOptions& options, const DataSchema& schema, TrainerGroup& trainers,
          int64_t batch_size = 0, Sharing sharing = Sharing::kTogether);

  Dataset& dataset() { return *dataset_; }

  // Returns the number of rows over all trainers, with the bad ones.
  int64_t rows() const { return rows_; }

  // Makes passes leave out this share of the rows.
  void hold_out(double share) { dataset_->hold_out(share); }

  // Waits for this trainer's held-out rows. It alone is no collective call.
  const RowStore& held_out_rows() const { return dataset_->held_out()->rows; }

  // Adds up the trainers' first passes and logs their labels. Throws if too many rows were bad.
  // Returns false if a pass that was resumed has left it open whether the labels are sound.
  bool check_first_pass(PassSummary own, bool is_resumed);

  // Reads every row without training on it, and checks that pass in the same way.
  void check_all_rows();

  int64_t bad_rows() const { return bad_rows_; }

 private:
  std::string option_;
  int64_t max_bad_rows_;
  DataSchema schema_;
  TrainerGroup& trainers_;
  std::unique_ptr<HoldoutDataset> dataset_;
  int64_t rows_ = 0;
  int64_t bad_rows_ = 0;
};

}  // namespace flotilla::job
