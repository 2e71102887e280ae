#include "flotilla/trainer/data/datasets/holdout_dataset.h"

#include "flotilla/trainer/data/datasets/dataset_state.h"

namespace flotilla {

void HoldoutDataset::set_holdout(double share) {
  state().indexed();  // Only an index gives the rows their numbers.
  state().holdout = share;
}

PassSummary HoldoutDataset::read_held_out(RowStore& rows) {
  const std::unique_ptr<Rows> held_out = state().read_held_out();
  for (Row row; held_out->next(row);) rows.add(std::ssize(rows.entries()), row);
  return held_out->summary();
}

}  // namespace flotilla
