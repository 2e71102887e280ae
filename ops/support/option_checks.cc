#include "flotilla/ops/support/option_checks.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

void expect_option(const char* name, double value, double low, double high) {
  if (value >= low && value < high) return;
  fail_argument("{} is {}; it must be at least {} and {}", name, value, low,
                std::isinf(high) ? "finite" : fmt::format("less than {}", high));
}

void check_regularizer(const Regularizer& regularizer) {
  expect_option("a regularizer's l1", regularizer.l1, 0);
  expect_option("a regularizer's l2", regularizer.l2, 0);
}

}  // namespace flotilla
