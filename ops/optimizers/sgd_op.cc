// The SGD optimizer and its update op. ops/optimizer.h gives the formula.
#include "flotilla/ops/optimizers/update.h"

namespace flotilla {
namespace {

template <typename Device, typename T>
struct SgdKernel : Kernel {
  explicit SgdKernel(const KernelContext& context) : update(context, {}) {}

  void run() override {
    const T rate = update.learning_rate();
    update.apply([=] FLOTILLA_DEVICE(T & w, T g) { w -= rate * g; });
  }

  ParameterUpdate<Device, T, 0> update;
};

}  // namespace

void register_sgd_op(TargetRegistry& registry) {
  register_update_op(registry, "sgd", {}, float_kernel<SgdKernel>);
}

#ifndef FLOTILLA_OTHER_DEVICE
SGD::SGD(const SGDOptions& options) : Optimizer({"sgd", options}) {}
#endif

}  // namespace flotilla
