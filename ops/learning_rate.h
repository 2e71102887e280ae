// Learning rates that depend on the step t, which counts updates from 0.
#pragma once

#include <vector>

#include "flotilla/runtime/desc.h"

namespace flotilla {

// A constant, or a schedule made by the functions below.
class LearningRate {
 public:
  LearningRate(double constant);  // Implicit, so that an option can be given as a number.

  double at(int64_t step) const;

 private:
  friend struct LearningRateAccess;
  explicit LearningRate(Attributes schedule) : schedule_(std::move(schedule)) {}

  Attributes schedule_;
};

// In the first three, x = t / decay_steps, rounded down if `staircase`.

// rate decay_rate^x
LearningRate exponential_decay(double rate, int64_t decay_steps, double decay_rate,
                               bool staircase = false);

// rate e^(-decay_rate x)
LearningRate natural_exp_decay(double rate, int64_t decay_steps, double decay_rate,
                               bool staircase = false);

// rate / (1 + decay_rate x)
LearningRate inverse_time_decay(double rate, int64_t decay_steps, double decay_rate,
                                bool staircase = false);

// (rate - end_rate) (1 - min(t, decay_steps) / decay_steps)^power + end_rate
LearningRate polynomial_decay(double rate, int64_t decay_steps, double end_rate = 1e-4,
                              double power = 1);

// values[i] for the first boundary above t, or else the last value. There is one more value than
// boundaries.
LearningRate piecewise_decay(const std::vector<int64_t>& boundaries,
                             const std::vector<double>& values);

// rate d_model^-0.5 min(s^-0.5, s warmup_steps^-1.5), where s = t + 1
LearningRate noam_decay(int64_t d_model, int64_t warmup_steps, double rate = 1);

// rate (cos(pi epoch / epochs) + 1) / 2, where epoch = t / steps_each_epoch rounded down, at most
// `epochs`
LearningRate cosine_decay(double rate, int64_t steps_each_epoch, int64_t epochs);

// A line from start_rate to end_rate while t < warmup_steps, and from then on `after` at t.
LearningRate linear_lr_warmup(const LearningRate& after, int64_t warmup_steps, double start_rate,
                              double end_rate);

}  // namespace flotilla
