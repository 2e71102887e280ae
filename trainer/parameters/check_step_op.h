// The op that stands between a step's gradients and its update.
#pragma once

#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// The steps that a trainer has taken since its job began. The op finds it in its scope.
struct StepCount {
  int64_t steps = 0;
  bool awaits_resume = false;
};

// Puts `check_step` before the block's updates. It counts the step, and throws if the loss or a
// gradient is NaN or infinite.
void insert_step_check(BlockDesc& block);

void register_check_step_op(OpRegistry& registry);

}  // namespace flotilla
