// Range checks for the numbers in users' options.
#pragma once

#include <cmath>

#include "flotilla/ops/param_attr.h"

namespace flotilla {

// Throws unless low <= value < high, so a NaN or an infinity always throws. The message calls the
// value `name`.
void expect_option(const char* name, double value, double low, double high = HUGE_VAL);

// Throws unless both coefficients are finite and not negative.
void check_regularizer(const Regularizer& regularizer);

}  // namespace flotilla
