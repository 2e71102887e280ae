// Runs a job's slices, each as a trainer of its own with a thread, a Fleet and scopes.
#pragma once

#include <functional>

#include "flotilla/fleet/core/fleet_state.h"

namespace flotilla {

using TrainSlice = std::function<void(Fleet& slice)>;

// Runs every slice of a lone process, with slice 0 on the calling thread.
void run_all_slices(FleetState& process, const TrainSlice& train);

// Joins a job as a trainer process, and runs whichever slices it is given until the job is done.
void run_given_slices(FleetState& process, const TrainSlice& train);

}  // namespace flotilla
