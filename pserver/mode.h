#pragma once

namespace flotilla {

// How trainers' gradients become updates. docs/modes.md says when to choose each mode.
enum class Mode {
  // The servers make one update for each step. It is the mean of all trainers' gradients, weighted
  // by their numbers of examples.
  kSync,
  // The servers apply each gradient when it arrives. A trainer does not wait even for its own
  // update: it reads the next step's parameters first, so the servers update while it computes.
  kAsync,
  // The servers apply each gradient when it arrives, and the parameters that a trainer reads for a
  // step include its own previous update.
  kHalfAsync,
  // Stale synchronous parallel. This is kHalfAsync, except that no trainer begins a step that is
  // more than `staleness` steps ahead of the slowest trainer's.
  kSsp,
  // Each of the N trainers updates its own copy of the parameters. Every `geo_steps` steps, it adds
  // 1/N of its change to the servers' copy.
  kGeo,
};

}  // namespace flotilla
