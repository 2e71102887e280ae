#pragma once

#include "flotilla/ops/initializer.h"
#include "flotilla/runtime/desc.h"

namespace flotilla {

// The library's access to the private parts of an Initializer.
struct InitializerAccess {
  using Kind = Initializer::Kind;

  // Throws unless both numbers are finite. Initializer says what they mean for each kind.
  static Initializer make(Kind kind, double first = 0, double second = 0, Tensor given = {});

  static bool is_default(const Initializer& initializer) {
    return initializer.kind_ == Kind::kDefault;
  }

  // Returns the startup op that gives `var` its initial value. The op follows the user's `chosen`
  // initializer, or the layer's `fallback` if the user chose none.
  static OpDesc op_for(const VarDesc& var, const Initializer& chosen, const Initializer& fallback);
};

}  // namespace flotilla
