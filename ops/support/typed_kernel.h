// What every op family needs, and the factories that pick a kernel template's device and type.
#pragma once

#include <memory>

#include "flotilla/ops/support/target_device.h"
#include "flotilla/runtime/base/host_device.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

// For arithmetic, in float32 or float64. With Device among their parameters, each unit's copies of
// these two have names of their own, which a K in an unnamed namespace does not ensure.
template <template <typename, typename> typename K, typename Device = TargetDevice>
std::unique_ptr<Kernel> float_kernel(const KernelContext& context) {
  return with_float_type(context.float_type(), [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<K<Device, T>>(context);
  });
}

// For ops that only make or move elements, and so take int64 too. Their outputs give the type.
// Whole numbers stay on the host, so no other device needs a kernel for them.
template <template <typename, typename> typename K, typename Device = TargetDevice>
std::unique_ptr<Kernel> any_type_kernel(const KernelContext& context) {
  if constexpr (Device::kIsHost) {
    const Names outputs = all_outputs(context.op);
    if (!outputs.empty() && var_in(context.block, outputs.front()).dtype == kInt64)
      return std::make_unique<K<Device, int64_t>>(context);
  }
  return float_kernel<K>(context);
}

// The elements of the gradient of an op's output, which must have that output's shape.
template <Element T>
const T* gradient_data(const Tensor& gradient, const Shape& shape) {
  expect_tensor(gradient, kDataTypeOf<T>, shape, "the output's gradient");
  return data<T>(gradient);
}

}  // namespace flotilla
