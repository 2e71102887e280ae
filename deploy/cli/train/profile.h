#pragma once

#include <functional>
#include <string>

#include "flotilla/deploy/cli/train/train_options.h"

namespace flotilla {

// Does the work. With --profile, it then prints where the time went, and writes that and a trace
// under the name of `process`.
void run_profiled(const TrainOptions& options, const std::string& process,
                  const std::function<void()>& work);

}  // namespace flotilla
