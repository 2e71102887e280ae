#pragma once

#include <functional>
#include <string>

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Runs `work`. If the options ask for a profile, it then writes where the time went and a trace,
// under the name of `process`, and reports them.
void run_profiled(const TrainOptions& options, const TrainControl& control,
                  const std::string& process, const std::function<void()>& work);

}  // namespace flotilla::job
