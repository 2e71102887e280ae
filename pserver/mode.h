#pragma once

namespace flotilla {

// How trainers' gradients become updates. docs/modes.md says when to choose each.
enum class Mode {
  // Every step is one update, from all trainers' gradients weighted by their numbers of examples.
  kSync,
  // Each gradient is applied when it arrives. A trainer does not wait even for its own: it reads
  // for the next step first, so the servers update while it computes.
  kAsync,
  // Each gradient is applied when it arrives, and a trainer's next step sees its own last one.
  kHalfAsync,
  // Half-async, but no trainer begins a step more than `staleness` ahead of the slowest one's.
  kSsp,
  // Trainers update copies of their own. Every `geo_steps`, each adds 1/N of its change to the
  // servers'.
  kGeo,
};

}  // namespace flotilla
