#pragma once

#include <cstdint>

#include "flotilla/pserver/mode.h"
#include "flotilla/runtime/place.h"

namespace flotilla {

inline constexpr int kMostSlices = 1024;

// How the blocks of dense parameters are assigned to servers.
enum class SplitMethod {
  kRoundRobin,  // The servers take blocks in turn, in the order of the parameters' names.
  kHashName,    // A fixed hash of a block's name chooses its server.
};

// The settings of a distributed job. Every process of the job must use the same values, except for
// the two times.
struct DistributedStrategy {
  Mode mode = Mode::kSync;

  // How long a peer may be absent or silent before the wait for it fails. It must be at least 1. A
  // peer that is only slow keeps sending heartbeats, and is waited for.
  double timeout_seconds = 120;

  // In kSsp mode, how many steps a trainer may be ahead of the slowest trainer.
  int64_t staleness = 2;
  // In kGeo mode, how many steps a trainer takes between exchanges with the servers.
  int64_t geo_steps = 10;
  // In kAsync mode, how many steps' gradients a trainer sums into one update.
  int64_t merge_steps = 1;

  // In kSync mode, a step equals one process's on the trainers' joined batches. That is impossible
  // if the loss compares a batch's examples with each other, so minimize then throws. With this
  // option, each trainer's batch has a loss of its own instead, and their gradients are averaged.
  bool loss_per_trainer = false;

  // The next three settings choose which servers hold the dense parameters. They change no result.

  // Whether a large parameter is sliced by rows into blocks, at most one for each server.
  bool slice_var_up = true;
  // A parameter gets at most one block for each this many elements.
  int64_t min_block_size = 8192;
  SplitMethod split_method = SplitMethod::kRoundRobin;

  // With kBfloat16, a step's float32 dense parameters and gradients are rounded to that type for
  // the journey, which halves their bytes. The servers keep, update and save every bit. kGeo mode
  // does not take it.
  Precision wire_precision = Precision::kFull;

  // With a number, the job is that many trainers' work, each of which is called a slice, whatever
  // the number of trainer processes. Those share the slices out, and take over from each other. See
  // Fleet::run_slices.
  int slices = 0;

  // How many servers hold each parameter. With more than one, the job outlasts the loss of a
  // server.
  int replicas = 1;

  // With slices or replicas, how long a process may be silent before the others go on without it.
  double failover_seconds = 3;
};

}  // namespace flotilla
