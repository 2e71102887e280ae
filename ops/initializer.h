// How parameters start. Random values depend on the startup program's seed, the parameter's name
// and the element or id, so they are the same in every process.
#pragma once

#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Made by the functions below. A default one leaves the choice to the layer.
class Initializer {
 public:
  Initializer() = default;

 private:
  friend struct InitializerAccess;
  enum class Kind { kDefault, kConstant, kUniform, kNormal, kXavierUniform, kXavierNormal, kGiven };

  Kind kind_ = Kind::kDefault;
  double first_ = 0;
  double second_ = 0;
  Tensor given_;
};

namespace initializer {

Initializer constant(double value);
Initializer uniform(double low, double high);
Initializer normal(double mean, double standard_deviation);

// Uniform in ±sqrt(6 / (fan_in + fan_out)), or normal with the same variance. Not for hash tables,
// which have no fan_in.
Initializer xavier_uniform();
Initializer xavier_normal();

// These very values, which must have the parameter's shape and type. Not for tables.
Initializer values(Tensor tensor);

}  // namespace initializer

}  // namespace flotilla
