// The ops that carry a variable between the host and a device. Of sparse rows, only the values
// move.
#pragma once

#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

inline constexpr const char* kToDevice = "to_device";

// Unless it works in place, its result may be read only after a kWaitForDevice.
inline constexpr const char* kToHost = "to_host";
inline constexpr const char* kWaitForDevice = "wait_for_device";

void register_copy_ops(OpRegistry& registry);

}  // namespace flotilla
