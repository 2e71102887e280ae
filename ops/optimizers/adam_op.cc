// The Adam optimizer and its update op. ops/optimizer.h gives the formula.
#include <cmath>

#include "flotilla/ops/optimizers/update.h"

namespace flotilla {
namespace {

constexpr OptimizerState kMoment1 = {"Moment1", "moment1", true};
constexpr OptimizerState kMoment2 = {"Moment2", "moment2", true};
constexpr OptimizerState kBeta1Power = {"Beta1Pow", "beta1_pow_acc", false};
constexpr OptimizerState kBeta2Power = {"Beta2Pow", "beta2_pow_acc", false};

template <typename T>
struct AdamRule {
  FLOTILLA_HOST_DEVICE void operator()(T& w, T g, T& m, T& v) const {
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    w -= rate * m / (std::sqrt(v) + epsilon);
  }

  T beta1;
  T beta2;
  T epsilon;
  T rate = 0;  // The learning rate times this step's bias correction.
};

template <typename Device, typename T>
struct AdamKernel : Kernel {
  explicit AdamKernel(const KernelContext& context)
      : update(context, {kMoment1, kMoment2}),
        beta1_power(context.output(kBeta1Power.output_slot())),
        beta2_power(context.output(kBeta2Power.output_slot())),
        rule{static_cast<T>(attr<double>(context.op, "beta1")),
             static_cast<T>(attr<double>(context.op, "beta2")),
             static_cast<T>(attr<double>(context.op, "epsilon"))},
        epsilon(rule.epsilon),
        scales_epsilon(attr(context.op, "scale_epsilon", false)) {}

  void run() override {
    T& power1 = beta1_power.mutable_values<T>()[0];
    T& power2 = beta2_power.mutable_values<T>()[0];
    rule.rate = update.learning_rate() * std::sqrt(1 - power2) / (1 - power1);
    if (scales_epsilon) rule.epsilon = epsilon * std::sqrt(1 - power2);
    update.apply(rule);
    power1 *= rule.beta1;
    power2 *= rule.beta2;
  }

  ParameterUpdate<Device, T, 2> update;
  Tensor& beta1_power;
  Tensor& beta2_power;
  AdamRule<T> rule;
  T epsilon;
  bool scales_epsilon;
};

}  // namespace

void register_adam_op(TargetRegistry& registry) {
  register_update_op(registry, "adam", {kMoment1, kMoment2, kBeta1Power, kBeta2Power},
                     float_kernel<AdamKernel>);
}

#ifndef FLOTILLA_OTHER_DEVICE
Adam::Adam(const AdamOptions& options)
    : Optimizer([&] {
        Spec spec(
            "adam", options,
            {{"beta1", options.beta1}, {"beta2", options.beta2}, {"epsilon", options.epsilon}},
            {{kMoment1, 0},
             {kMoment2, 0},
             {kBeta1Power, options.beta1},
             {kBeta2Power, options.beta2}});
        if (options.scale_epsilon) spec.attrs["scale_epsilon"] = true;
        spec.moves_idle_rows = !options.lazy_mode;
        return spec;
      }()) {
  expect_option("beta1", options.beta1, 0, 1);
  expect_option("beta2", options.beta2, 0, 1);
  expect_option("epsilon", options.epsilon, kLeastEpsilon);
}
#endif

}  // namespace flotilla
