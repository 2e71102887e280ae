// The non_finite op, which finds NaNs and infinities without copying a tensor from its device.
#include <cmath>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

void infer_non_finite(ShapeContext& context) {
  context.set_output("Out", {.dtype = context.float_input("X").dtype, .shape = {1}});
}

// Out is NaN if any element is NaN. Otherwise it is infinite if any element is infinite, and 0 if
// all are finite.
template <typename Device, typename T>
struct NonFiniteKernel : Kernel {
  explicit NonFiniteKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")) {}

  void run() override {
    const T* from = data<T>(x);
    Device::reduce(1, 1, x.size(), overwrite<T>(out, {1}), [=] FLOTILLA_DEVICE(int64_t i, int64_t) {
      return std::isfinite(from[i]) ? T{0} : std::abs(from[i]);
    });
  }

  const Tensor& x;
  Tensor& out;
};

}  // namespace

void register_non_finite_op(TargetRegistry& registry) {
  registry.add(
      {.type = "non_finite", .infer = infer_non_finite, .kernel = float_kernel<NonFiniteKernel>});
}

}  // namespace flotilla
