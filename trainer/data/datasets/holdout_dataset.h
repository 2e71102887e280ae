#pragma once

#include "flotilla/trainer/data/dataset.h"
#include "flotilla/trainer/data/rows/row_store.h"

namespace flotilla {

// A QueueDataset whose passes leave out a share of the rows. The seed and a row's number decide
// whether it is held out, so the number of trainers does not.
class HoldoutDataset : public QueueDataset {
 public:
  using QueueDataset::QueueDataset;

  // The share is 0 at first. Set it before any pass.
  void set_holdout(double share);

  // Adds the held-out rows of this trainer's share to `rows`. Returns their bad rows and labels.
  PassSummary read_held_out(RowStore& rows);
};

}  // namespace flotilla
