// The op families are compiled once for the CPU, and once more for each other device. Such a unit
// names its device in FLOTILLA_OTHER_DEVICE, and leaves out what must exist only once: the layers.
#pragma once

#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

#ifdef FLOTILLA_OTHER_DEVICE
using TargetDevice = FLOTILLA_OTHER_DEVICE;

// A type of its own gives each unit's `register_*` functions names of their own.
template <typename Device>
struct RegistryFor : OpRegistry {};
using TargetRegistry = RegistryFor<TargetDevice>;
#else
using TargetDevice = CpuDevice;
using TargetRegistry = OpRegistry;
#endif

}  // namespace flotilla
