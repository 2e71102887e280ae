// The Adagrad optimizer and its update op. ops/optimizer.h gives the formula.
#include <cmath>

#include "flotilla/ops/optimizers/update.h"

namespace flotilla {
namespace {

constexpr OptimizerState kMoment = {"Moment", "moment", true};

template <typename Device, typename T>
struct AdagradKernel : Kernel {
  explicit AdagradKernel(const KernelContext& context)
      : update(context, {kMoment}), epsilon(static_cast<T>(attr<double>(context.op, "epsilon"))) {}

  void run() override {
    update.apply([rate = update.learning_rate(), eps = epsilon] FLOTILLA_DEVICE(T & w, T g, T & m) {
      m += g * g;
      w -= rate * g / (std::sqrt(m) + eps);
    });
  }

  ParameterUpdate<Device, T, 1> update;
  T epsilon;
};

}  // namespace

void register_adagrad_op(TargetRegistry& registry) {
  register_update_op(registry, "adagrad", {kMoment}, float_kernel<AdagradKernel>);
}

#ifndef FLOTILLA_OTHER_DEVICE
Adagrad::Adagrad(const AdagradOptions& options)
    : Optimizer({"adagrad",
                 options,
                 {{"epsilon", options.epsilon}},
                 {{kMoment, options.initial_accumulator_value}}}) {
  expect_option("epsilon", options.epsilon, kLeastEpsilon);
  expect_option("initial_accumulator_value", options.initial_accumulator_value, 0);
}
#endif

}  // namespace flotilla
