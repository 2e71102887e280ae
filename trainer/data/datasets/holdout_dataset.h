#pragma once

#include <future>
#include <stop_token>

#include "flotilla/runtime/base/share.h"
#include "flotilla/trainer/data/dataset.h"
#include "flotilla/trainer/data/rows/row_store.h"

namespace flotilla {

// A QueueDataset whose passes leave out a share of the rows. The seed and a row's number decide
// whether it is held out, so the number of trainers does not.
class HoldoutDataset : public QueueDataset {
 public:
  using QueueDataset::QueueDataset;

  // Makes one trainer's part of a shared dataset without the other trainers, by counting all the
  // rows itself.
  HoldoutDataset(const DataSchema& schema, const DatasetOptions& options, Share share);

  ~HoldoutDataset() override { stop_.request_stop(); }

  // The held-out rows of this trainer's share.
  struct HeldOut {
    RowStore rows;
    PassSummary summary = {};  // It has their bad rows and labels.
  };

  // Call it at most once, and before any pass. The held-out rows are then read in the background,
  // so that a slice that has moved trains at once.
  void hold_out(double share);

  // Waits for those rows. Without `hold_out`, it returns null.
  const HeldOut* held_out() const { return held_out_.valid() ? &held_out_.get() : nullptr; }

 private:
  std::stop_source stop_;
  std::shared_future<HeldOut> held_out_;
};

}  // namespace flotilla
