// Learning rates and their schedules. In the formulas, t is the step, which counts updates from 0.
#pragma once

#include <vector>

#include "flotilla/runtime/desc.h"

namespace flotilla {

// A learning rate: either a constant, or a schedule made by one of the functions below. It is an
// immutable value that is safe to copy and to share between threads.
class LearningRate {
 public:
  // The conversion is implicit, so that an option can be given as a plain number.
  LearningRate(double constant);

  // Returns the rate that the update of this step uses.
  double at(int64_t step) const;

 private:
  friend struct LearningRateAccess;
  explicit LearningRate(Attributes schedule) : schedule_(std::move(schedule)) {}

  Attributes schedule_;  // The attributes of the op that computes the rate.
};

// The rate is kept in the scope, as a variable of shape [1] whose name is "learning_rate_0" for the
// first optimizer. It stays the same until you set it.
LearningRate stored_rate(double initial_rate);

// The rate is rate * decay_rate^x, where x is t / decay_steps, rounded down if `staircase` is set.
LearningRate exponential_decay(double rate, int64_t decay_steps, double decay_rate,
                               bool staircase = false);

// The rate is rate * e^(-decay_rate * x), with x as in exponential_decay.
LearningRate natural_exp_decay(double rate, int64_t decay_steps, double decay_rate,
                               bool staircase = false);

// The rate is rate / (1 + decay_rate * x), with x as in exponential_decay.
LearningRate inverse_time_decay(double rate, int64_t decay_steps, double decay_rate,
                                bool staircase = false);

// The rate falls from `rate` to `end_rate` in `decay_steps` steps, and then stays there:
//   (rate - end_rate) * (1 - min(t, decay_steps) / decay_steps)^power + end_rate
LearningRate polynomial_decay(double rate, int64_t decay_steps, double end_rate = 1e-4,
                              double power = 1);

// The rate is values[i], where boundaries[i] is the first boundary above t. From the last boundary
// on, it is the last value. The boundaries must be sorted, and `values` has one more element.
LearningRate piecewise_decay(const std::vector<int64_t>& boundaries,
                             const std::vector<double>& values);

// The rate is rate * d_model^-0.5 * min(s^-0.5, s * warmup_steps^-1.5), where s = t + 1.
LearningRate noam_decay(int64_t d_model, int64_t warmup_steps, double rate = 1);

// The rate is rate * (cos(pi * epoch / epochs) + 1) / 2. The epoch is t / steps_each_epoch rounded
// down, and at most `epochs`.
LearningRate cosine_decay(double rate, int64_t steps_each_epoch, int64_t epochs);

// The rate moves linearly from `start_rate` to `end_rate` while t < warmup_steps. From then on it
// is after.at(t). `after` must not have a warm-up of its own.
LearningRate linear_lr_warmup(const LearningRate& after, int64_t warmup_steps, double start_rate,
                              double end_rate);

}  // namespace flotilla
