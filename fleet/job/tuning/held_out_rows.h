#pragma once

#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/tuning/calibration.h"
#include "flotilla/proto/job.pb.h"
#include "flotilla/trainer/data/batch.h"
#include "flotilla/trainer/data/rows/row_store.h"

namespace flotilla::job {

// Runs a model on a batch's inputs, and returns its logits.
using Forward = std::function<Tensor(const Feed&)>;

// Returns the schema with this calibration.
DataSchema with_calibration(const DataSchema& schema, const std::vector<Calibration>& calibration);

// Some rows in memory that a model has not trained on. Any number of threads may use them.
class HeldOutRows {
 public:
  // The entries are of `store`, which must outlive this object.
  HeldOutRows(const DataSchema& schema, const RowStore& store,
              std::vector<RowStore::Entry> entries);

  int64_t size() const { return std::ssize(entries_); }

  // Both append to what they are given.
  void add_targets(Targets& targets) const;
  void add_logits(const Forward& forward, std::vector<double>& logits) const;

  // Adds the rows with what `calibrated` makes of their logits.
  void evaluate(std::span<const double> logits, const DataSchema& calibrated,
                Evaluation& evaluation) const;

  // Measures what each input column contributes, on a sample of the rows. The largest comes first.
  // The list is empty if there are too many columns to try each.
  std::vector<proto::Contribution> contributions(const Forward& forward,
                                                 const DataSchema& calibrated) const;

 private:
  // With a `shuffled` column, each row takes that column's values from another row.
  std::vector<Feed> feeds_of(std::span<const RowStore::Entry> entries,
                             std::optional<int> shuffled = std::nullopt) const;

  ReadingPlan plan_;
  const RowStore& store_;
  std::vector<RowStore::Entry> entries_;
  std::vector<Feed> feeds_;
};

}  // namespace flotilla::job
