#pragma once

#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {

// Finds the columns in which the model knows no id, as when they are spelt otherwise than in
// training. The model must outlive it.
class UnknownIds {
 public:
  explicit UnknownIds(const TrainedModel& model);

  void add(const Row& row);

  // Logs the names of those columns, if there are any.
  void warn() const;

 private:
  struct Tally {
    int64_t ids = 0;
    bool any_is_known = false;
  };

  const Schema& schema_;
  std::vector<const SparseTable*> tables_;
  std::vector<Tally> columns_;
};

}  // namespace flotilla::job
