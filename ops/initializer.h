// Initializers give parameters their initial values. A random value depends only on the startup
// program's seed, the parameter's name and the element or id, so every process gets the same one.
#pragma once

#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Describes the initial values of a parameter. The functions of namespace `initializer` make one,
// and a default-constructed one leaves the choice to the layer. It is an immutable value that is
// cheap to copy and safe to share between threads.
class Initializer {
 public:
  Initializer() = default;

 private:
  friend struct InitializerAccess;
  enum class Kind {
    kDefault,
    kConstant,
    kUniform,
    kNormal,
    kXavierUniform,
    kXavierNormal,
    kGiven,
    kTruncatedNormal
  };

  Kind kind_ = Kind::kDefault;
  double first_ = 0;   // The constant, the low bound or the mean.
  double second_ = 0;  // The high bound or the standard deviation.
  Tensor given_;       // The values of kGiven.
};

namespace initializer {

// Sets every element to `value`.
Initializer constant(double value);

// Draws each element uniformly between `low` and `high`.
Initializer uniform(double low, double high);

// Draws each element from a normal distribution.
Initializer normal(double mean, double standard_deviation);

// Draws again each element that is more than two standard deviations from the mean. The values'
// own deviation is then 0.88 of the given one.
Initializer truncated_normal(double mean, double standard_deviation);

// xavier_uniform draws each element uniformly from ±sqrt(6 / (fan_in + fan_out)), and xavier_normal
// from a normal distribution of the same variance. A table over unbounded ids has no fan_in, so
// sparse_embedding refuses both.
Initializer xavier_uniform();
Initializer xavier_normal();

// Starts a dense parameter as a copy of `tensor`, which must have the parameter's shape and type. A
// table cannot start this way.
Initializer values(Tensor tensor);

}  // namespace initializer

}  // namespace flotilla
