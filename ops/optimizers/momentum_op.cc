// The momentum optimizer and its update op. ops/optimizer.h gives the formula.
#include "flotilla/ops/optimizers/update.h"

namespace flotilla {
namespace {

constexpr OptimizerState kVelocity = {"Velocity", "velocity", true};

template <typename Device, typename T>
struct MomentumKernel : Kernel {
  explicit MomentumKernel(const KernelContext& context)
      : update(context, {kVelocity}),
        momentum(static_cast<T>(attr<double>(context.op, "mu"))),
        nesterov(attr(context.op, "use_nesterov", false)) {}

  void run() override {
    update.apply([rate = update.learning_rate(), mu = momentum,
                  is_nesterov = nesterov] FLOTILLA_DEVICE(T & w, T g, T & v) {
      v = mu * v + g;
      w -= rate * (is_nesterov ? g + mu * v : v);
    });
  }

  ParameterUpdate<Device, T, 1> update;
  T momentum;
  bool nesterov;
};

}  // namespace

void register_momentum_op(TargetRegistry& registry) {
  register_update_op(registry, "momentum", {kVelocity}, float_kernel<MomentumKernel>);
}

#ifndef FLOTILLA_OTHER_DEVICE
Momentum::Momentum(const MomentumOptions& options)
    : Optimizer({"momentum",
                 options,
                 {{"mu", options.momentum}, {"use_nesterov", options.use_nesterov}},
                 {{kVelocity, 0}}}) {
  expect_option("momentum", options.momentum, 0, 1);
}
#endif

}  // namespace flotilla
