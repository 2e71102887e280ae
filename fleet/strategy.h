#pragma once

#include <cstdint>

#include "flotilla/pserver/mode.h"

namespace flotilla {

// How the blocks of dense parameters are dealt out to servers.
enum class SplitMethod {
  kRoundRobin,  // In turn, in the order of the parameters' names.
  kHashName,    // By a fixed hash of each block's name.
};

// Every process of a job must have the same, but for the timeout.
struct DistributedStrategy {
  Mode mode = Mode::kSync;
  // How long a peer may be absent or silent: 1 or more. A peer that is only slow is waited for.
  double timeout_seconds = 120;

  int64_t staleness = 2;    // For kSsp.
  int64_t geo_steps = 10;   // For kGeo.
  int64_t merge_steps = 1;  // For kAsync: how many steps' gradients are summed into one update.

  // Where dense parameters go. It changes no result.
  bool slice_var_up = true;
  int64_t min_block_size = 8192;  // In elements.
  SplitMethod split_method = SplitMethod::kRoundRobin;
};

}  // namespace flotilla
