// Divides a block's work between the host and a device.
#pragma once

#include "flotilla/runtime/device/driver.h"
#include "flotilla/runtime/place.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

struct PlacedOps {
  std::vector<bool> is_on_device;  // One entry for each op.
  // The variables that must be on the device when a run begins. The rest must be on the host.
  NameSet starting_on_device;
};

// Decides where each op runs, and adds the copies that the block then needs. Each copy starts as
// early as it can, and the host waits before it first reads what a copy brings.
//
// The host keeps tables, integers, learning rates, the ops that work only on those, and the ops
// that are defined as `on_host`. Every other op runs on the device, and this throws if one has no
// kernel there.
PlacedOps place_ops(BlockDesc& block, const Backend& backend);

// Returns how many threads should share the host's part of a step at this place. A GPU would
// otherwise wait for one core to read and update the tables. No result depends on the number.
int host_threads_at(const Place& place);

}  // namespace flotilla
