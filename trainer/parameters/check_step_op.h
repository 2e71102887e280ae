// The op that stands between a step's gradients and its update.
#pragma once

#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// Counts a trainer's steps. The op finds it as a resource of its scope.
struct StepCount {
  int64_t total = 0;           // Since the job began, so a checkpoint restores it.
  int64_t in_this_run = 0;     // Since this process began.
  bool awaits_resume = false;  // While it is set, a step is refused.
};

// Puts `check_step` before the block's updates. It counts the step, and throws if the loss or a
// gradient is NaN or infinite.
void insert_step_check(BlockDesc& block);

void register_check_step_op(OpRegistry& registry);

}  // namespace flotilla
