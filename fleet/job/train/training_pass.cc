#include "flotilla/fleet/job/train/training_pass.h"

#include "flotilla/fleet/job/train/profile.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla::job {

PassSummary run_training_pass(const TrainOptions& options, const TrainControl& control,
                              Fleet& fleet, Dataset& dataset, PassOptions pass) {
  pass.thread = options.threads;
  pass.barrier = false;
  pass.precision = options.precision;
  pass.places = places_for(options);
  PassSummary summary;
  run_profiled(options, control, fmt::format("trainer-{}", fleet.worker_index()),
               [&] { summary = train_from_dataset(fleet.main_program(), dataset, pass); });
  return summary;
}

}  // namespace flotilla::job
