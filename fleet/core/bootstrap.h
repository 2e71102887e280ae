#pragma once

#include <functional>
#include <string>

#include "flotilla/fleet/fleet.h"

namespace flotilla {

// Gives every process of a cluster a value that only trainer 0 works out, by calling `write`. All
// must call this between Fleet::init and minimize, so their programs may depend on the value. A
// process that joins a running job again gets the value that the job began with.
std::string bootstrap_from_trainer_0(Fleet& fleet, const DistributedStrategy& strategy,
                                     const std::function<std::string()>& write);

// For a job whose first processes have the value from elsewhere. A server that calls this instead
// gives the value to the processes that come later.
void offer_bootstrap_value(Fleet& fleet, const DistributedStrategy& strategy,
                           const std::string& value);

}  // namespace flotilla
