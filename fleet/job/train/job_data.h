#pragma once

#include "flotilla/fleet/train.h"
#include "flotilla/trainer/data/dataset.h"

namespace flotilla::job {

// The training rows or the held-out rows, as all trainers share them. Every trainer must make each
// call.
class JobData {
 public:
  // With kChecking, the training rows are read in their own order, to find any bad ones.
  enum class Use { kTraining, kChecking, kEvaluation };

  JobData(Use use, const TrainOptions& options, const DataSchema& schema, TrainerGroup& trainers);

  Dataset& dataset() { return *dataset_; }

  // Returns the number of rows over all trainers, with the bad ones.
  int64_t rows() const { return rows_; }

  // Adds up the trainers' first passes and logs their labels. Throws if too many rows were bad.
  void check_first_pass(const PassSummary& own);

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
  std::unique_ptr<Dataset> dataset_;
  int64_t rows_ = 0;
  int64_t bad_rows_ = 0;
};

}  // namespace flotilla::job
