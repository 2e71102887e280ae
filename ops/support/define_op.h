// The header that every op file includes.
//
// An op file holds one op or a family of related ops: their shape rules, gradients, kernels and
// layers. math/cast_op.cc is a short example. To add an op:
//
//  1. Write ops/<subfolder>/<stem>.cc, where the stem ends in _op or _ops. Define
//     `void register_<stem>(TargetRegistry&)` in it. The build finds the file and calls that.
//  2. Declare the op's layer, if it has one, in ops/layers.h.
//  3. Add a case under tests/ops/cases/.
//
// An op file is compiled once for the CPU and once more for each other device, whose type the macro
// FLOTILLA_OTHER_DEVICE then names. Whatever must exist only once, such as a layer, goes inside
// `#ifndef FLOTILLA_OTHER_DEVICE`. A file whose stem ends in _host_op or _host_ops is compiled only
// for the CPU, so every kernel in it must be registered with `on_host`.
//
// A kernel hands its loop body to a primitive of its Device, as a FLOTILLA_DEVICE lambda. A GPU
// cannot read the kernel's members, so the lambda captures copies and never `this`. nvcc also
// requires the function around such a lambda to be public.
#pragma once

#include <memory>

#include "flotilla/runtime/base/host_device.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/tensor/tensor_access.h"

#ifndef FLOTILLA_OTHER_DEVICE
#include "flotilla/ops/support/layer_builder.h"
#endif

namespace flotilla {

// TargetDevice is the device that the op file is being compiled for.
#ifdef FLOTILLA_OTHER_DEVICE
using TargetDevice = FLOTILLA_OTHER_DEVICE;

// Each device has its own type of registry, so that its copy of a `register_*` function is an
// overload and not a second definition.
template <typename Device>
struct RegistryFor : OpRegistry {};
using TargetRegistry = RegistryFor<TargetDevice>;
#else
using TargetDevice = CpuDevice;
using TargetRegistry = OpRegistry;
#endif

// Makes K<Device, float> or K<Device, double>, whichever type the op computes in.
//
// Device is a template parameter so that each device's copy of this function has its own symbol,
// which a K in an unnamed namespace does not ensure. std::make_unique is avoided because it would
// instantiate a std::unique_ptr for every kernel class, which is slow to compile.
template <template <typename, typename> typename K, typename Device = TargetDevice>
std::unique_ptr<Kernel> float_kernel(const KernelContext& context) {
  Kernel* kernel = nullptr;
  if (context.float_type() == kFloat32) {
    kernel = new K<Device, float>(context);
  } else {
    kernel = new K<Device, double>(context);
  }
  return std::unique_ptr<Kernel>(kernel);
}

// Makes the kernel for elements of this type. The other types than floats stay on the host, so only
// the CPU has kernels for them.
template <template <typename, typename> typename K, typename Device = TargetDevice>
std::unique_ptr<Kernel> kernel_for_type(DataType dtype, const KernelContext& context) {
  const auto make = [&]<typename T>(T) {
    return std::unique_ptr<Kernel>(new K<Device, T>(context));
  };
  if constexpr (Device::kIsHost) {
    return with_any_type(dtype, make);
  } else {
    return with_float_type(dtype, make);
  }
}

// Makes the kernel of an op that takes any type, which its first output gives.
template <template <typename, typename> typename K, typename Device = TargetDevice>
std::unique_ptr<Kernel> any_type_kernel(const KernelContext& context) {
  const Names outputs = all_outputs(context.op);
  if (outputs.empty()) fail_argument("it needs an output");
  return kernel_for_type<K, Device>(var_in(context.block, outputs.front()).dtype, context);
}

// Throws unless `id` is the number of one of an embedding's rows.
inline void expect_row(int64_t id, int64_t rows) {
  if (id < 0 || id >= rows)
    fail_argument("the id {} is outside the embedding's range of 0 to {}", id, rows - 1);
}

// Returns the elements of the gradient of an op's output. Throws unless the gradient has the
// output's `shape`.
template <Element T>
const T* gradient_data(const Tensor& gradient, const Shape& shape) {
  expect_tensor(gradient, kDataTypeOf<T>, shape, "the output's gradient");
  return data<T>(gradient);
}

// Sets `count` elements in the device's memory to zero.
template <typename Device, typename T>
void fill_with_zeros(T* to, int64_t count) {
  Device::for_each(count, [=] FLOTILLA_DEVICE(int64_t i) { to[i] = 0; });
}

}  // namespace flotilla
