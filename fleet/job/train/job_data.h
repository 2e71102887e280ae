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

  // Only training uses `batch_size`.
  JobData(Use use, const TrainOptions& options, const DataSchema& schema, TrainerGroup& trainers,
          int64_t batch_size = 0);

  Dataset& dataset() { return *dataset_; }

  // Returns the number of rows over all trainers, with the bad ones.
  int64_t rows() const { return rows_; }

  // Makes passes leave out this share of the rows.
  void set_holdout(double share) { dataset_->set_holdout(share); }

  // Adds this trainer's held-out rows to `rows`. It alone is no collective call.
  void read_held_out(RowStore& rows) { held_out_ = dataset_->read_held_out(rows); }

  // Adds up the trainers' first passes and logs their labels. Throws if too many rows were bad.
  void check_first_pass(PassSummary own);

  // Reads every row without training on it, and checks that pass in the same way.
  void check_all_rows() {
    check_first_pass(dataset_->for_each_batch([](const Batch&) {}));
  }

  int64_t bad_rows() const { return bad_rows_; }

 private:
  std::string option_;
  int64_t max_bad_rows_;
  DataSchema schema_;
  TrainerGroup& trainers_;
  std::unique_ptr<HoldoutDataset> dataset_;
  PassSummary held_out_;
  int64_t rows_ = 0;
  int64_t bad_rows_ = 0;
};

}  // namespace flotilla::job
