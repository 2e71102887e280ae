#pragma once

#include "flotilla/ops/initializer.h"
#include "flotilla/runtime/desc.h"

namespace flotilla {

struct InitializerAccess {
  using Kind = Initializer::Kind;

  static Initializer make(Kind kind, double first = 0, double second = 0, Tensor given = {});

  // The op that gives `var` its first value, by `chosen` or else by the layer's `fallback`.
  static OpDesc op_for(const VarDesc& var, const Initializer& chosen, const Initializer& fallback);
};

}  // namespace flotilla
