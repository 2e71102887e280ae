// Dividing a block's work between the host and a device.
#pragma once

#include "flotilla/runtime/device/driver.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

struct PlacedOps {
  std::vector<bool> is_on_device;  // For each op.
  NameSet starting_on_device;      // What must be there when a run begins. The rest is on the host.
};

// Adds the copies that the block needs, each as early as it can start, and a wait before the host
// first reads what one brings. The host keeps tables, whole numbers, learning rates, the ops that
// work only on those, and the ops that say `on_host`. Every other op runs on the device, and those
// that have no kernel there are refused.
PlacedOps place_ops(BlockDesc& block, const Backend& backend);

}  // namespace flotilla
