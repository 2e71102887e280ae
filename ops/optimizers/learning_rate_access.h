#pragma once

#include "flotilla/ops/learning_rate.h"

namespace flotilla {

// A schedule is the attributes of a `learning_rate` op.
struct LearningRateAccess {
  static LearningRate make(Attributes schedule) { return LearningRate(std::move(schedule)); }
  static const Attributes& schedule(const LearningRate& rate) { return rate.schedule_; }
};

}  // namespace flotilla
