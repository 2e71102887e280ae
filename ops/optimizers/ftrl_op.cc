// The FTRL optimizer and its update op. ops/optimizer.h gives the formula.
#include <cmath>

#include "flotilla/ops/optimizers/update.h"
#include "flotilla/ops/support/scalar_math.h"

namespace flotilla {
namespace {

constexpr OptimizerState kSquared = {"SquaredAccumulator", "squared", true};
constexpr OptimizerState kLinear = {"LinearAccumulator", "linear", true};

// The default power, 0.5, has its own instantiation, because a square root can be vectorised.
template <typename T, bool IsSquareRoot>
struct FtrlRule {
  FLOTILLA_HOST_DEVICE void operator()(T& w, T g, T& n, T& z) const {
    const T before = raised(n);
    n += g * g;
    const T after = raised(n);
    z += g - w * (after - before) / rate;
    const T divisor = after / rate + 2 * l2;  // It is 0 if every g^2 has underflowed.
    w = std::abs(z) <= l1 || divisor == 0 ? T{0} : (l1 * sign_of(z) - z) / divisor;
  }

  // pow is not correctly rounded, but it is never vectorised either, so slicing changes no bit.
  FLOTILLA_HOST_DEVICE T raised(T n) const {
    return IsSquareRoot ? std::sqrt(n) : std::pow(n, power);
  }

  T l1;
  T l2;
  T power;
  T rate = 0;
};

template <typename Device, typename T>
struct FtrlKernel : Kernel {
  explicit FtrlKernel(const KernelContext& context)
      : update(context, {kSquared, kLinear}),
        rule{static_cast<T>(attr<double>(context.op, "l1")),
             static_cast<T>(attr<double>(context.op, "l2")),
             static_cast<T>(-attr<double>(context.op, "lr_power"))} {}

  void run() override {
    rule.rate = update.learning_rate();
    if (rule.rate == 0) return;
    if (rule.power == T{0.5}) {
      update.apply(FtrlRule<T, true>{rule.l1, rule.l2, rule.power, rule.rate});
    } else {
      update.apply(rule);
    }
  }

  ParameterUpdate<Device, T, 2> update;
  FtrlRule<T, false> rule;
};

}  // namespace

void register_ftrl_op(TargetRegistry& registry) {
  register_update_op(registry, "ftrl", {kSquared, kLinear}, float_kernel<FtrlKernel>);
}

#ifndef FLOTILLA_OTHER_DEVICE
Ftrl::Ftrl(const FtrlOptions& options)
    : Optimizer({"ftrl",
                 options,
                 {{"l1", options.l1}, {"l2", options.l2}, {"lr_power", options.lr_power}},
                 {{kSquared, 0}, {kLinear, 0}}}) {
  expect_option("l1", options.l1, 0);
  expect_option("l2", options.l2, 0);
  expect_option("-lr_power", -options.lr_power, 0);
}
#endif

}  // namespace flotilla
