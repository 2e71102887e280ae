#pragma once

#include "flotilla/deploy/launcher/launch_options.h"

namespace flotilla {

// Returns a GPU for each of this machine's trainers, numbered among the visible ones. If there are
// too few, trainers share them. The driver is not asked, so a GPU may turn out to be absent.
std::vector<int> deal_gpus(const ClusterOptions& options, int trainers);

void warn_of_shared_gpus(const std::vector<int>& dealt);

// Throws the error that a trainer would if one of the GPUs or cuBLAS is absent. It allocates no GPU
// memory.
void expect_gpus(const std::vector<int>& dealt);

}  // namespace flotilla
