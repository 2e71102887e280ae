#pragma once

#include "flotilla/fleet/fleet.h"
#include "flotilla/fleet/train.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla::job {

// Trains on the rest of the dataset's pass, without waiting for the other trainers at its end. The
// options replace the threads, precision and places of `pass`, and say whether to profile it.
PassSummary run_training_pass(const TrainOptions& options, const TrainControl& control,
                              Fleet& fleet, Dataset& dataset, PassOptions pass);

}  // namespace flotilla::job
