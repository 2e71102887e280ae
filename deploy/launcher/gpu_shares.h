#pragma once

#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla {

// A GPU for each of this machine's trainers, numbered among the visible ones. If too few are on
// offer, they are shared with a warning. The driver is not asked, so a trainer may find its absent.
std::vector<int> deal_gpus(const LaunchOptions& options, int trainers);

}  // namespace flotilla
