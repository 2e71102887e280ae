#pragma once

#include "flotilla/deploy/cli/train/preemption.h"
#include "flotilla/deploy/cli/train/train_options.h"
#include "flotilla/fleet/fleet.h"

namespace flotilla {

// One trainer's part of `flotilla train`, between init_worker and stop_worker. Trainer 0 also
// fills the output folder and prints the summary.
void run_train_worker(const TrainOptions& options, const DataSchema& schema,
                      const ReadyModel& model, Fleet& fleet, Preemption& preemption);

}  // namespace flotilla
