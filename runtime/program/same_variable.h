#pragma once

#include <vector>

#include "flotilla/runtime/program.h"

namespace flotilla {

// Throws unless the program computes each variable's name by the same ops, from the same inputs and
// parameters, as the variable's own program does. Layers number their results within each program,
// so a name alone may stand for something else.
void expect_variables_of(const Program& program, const std::vector<Variable>& variables);

}  // namespace flotilla
