#pragma once

#include "flotilla/deploy/cli/results.h"
#include "flotilla/deploy/cli/train/train_options.h"
#include "flotilla/trainer/data/dataset.h"

namespace flotilla {

// The rows under --data or --eval-data, as all trainers share them. All must make each call.
class JobData {
 public:
  enum class Use { kTraining, kEvaluation };

  JobData(Use use, const TrainOptions& options, const DataSchema& schema, TrainerGroup& trainers);

  Dataset& dataset() { return *dataset_; }

  // Bad ones included.
  int64_t rows() const { return rows_; }

  // Takes this trainer's account of the first pass. Throws if all found no rows, or too many bad.
  void review(const PassSummary& own);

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

}  // namespace flotilla
