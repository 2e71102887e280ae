#include "flotilla/trainer/data/datasets/holdout_dataset.h"

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/os/background_thread.h"
#include "flotilla/trainer/data/datasets/dataset_state.h"

namespace flotilla {

HoldoutDataset::HoldoutDataset(const DataSchema& schema, const DatasetOptions& options, Share share)
    : QueueDataset(schema, options) {
  state().is_shared = true;
  state().can_read_any_share = true;
  state().share = share;
  state().indexed();
}

void HoldoutDataset::hold_out(double share) {
  state().holdout = share;
  held_out_ = run_in_background([source = state().read_held_out(stop_.get_token()),
                                 held = HeldOut{RowStore(state().plan)},
                                 job = Cancellation::of_this_thread()]() mutable {
    Cancellation::set_for_this_thread(job);
    for (Row row; source->next(row);) held.rows.add(std::ssize(held.rows.entries()), row);
    held.summary = std::exchange(source, nullptr)->summary();
    return std::move(held);
  });
  if (state().spool || state().received) held_out_.wait();
}

}  // namespace flotilla
