#pragma once

#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla {

// A GPU for each of this machine's trainers, numbered among the visible ones. If too few are on
// offer, they are shared. The driver is not asked, so a trainer may find its absent.
std::vector<int> deal_gpus(const ClusterOptions& options, int trainers);

void warn_of_shared_gpus(const std::vector<int>& dealt);

// Throws as a trainer would if one is absent, or cuBLAS is. It takes no GPU's memory.
void expect_gpus(const std::vector<int>& dealt);

}  // namespace flotilla
