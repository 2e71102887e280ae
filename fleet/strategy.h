#pragma once

namespace flotilla {

enum class Mode {
  // Every step is one update, from all trainers' gradients weighted by their numbers of examples.
  kSync,
};

struct DistributedStrategy {
  Mode mode = Mode::kSync;
  // How long a peer may be absent or silent: 1 or more. A peer that is only slow is waited for.
  double timeout_seconds = 120;
};

}  // namespace flotilla
