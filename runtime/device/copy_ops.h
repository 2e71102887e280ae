// The ops that copy a variable between the host and a device. Of sparse rows they copy only the
// values, since ids and counts stay on the host.
#pragma once

#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

inline constexpr const char* kToDevice = "to_device";

// Unless this op works in place, its result may be read only after a kWaitForDevice op.
inline constexpr const char* kToHost = "to_host";
inline constexpr const char* kWaitForDevice = "wait_for_device";

void register_copy_ops(OpRegistry& registry);

}  // namespace flotilla
