#pragma once

#include <functional>

#include "flotilla/pserver/protocol/job.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// Asks server 0's BootstrapService for the job's value, and waits for it. Trainer 0 passes `write`,
// which is called to make the value unless the server has it already. The others pass null.
std::string fetch_bootstrap_value(const Job& job, const std::string& own_name,
                                  const std::function<std::string()>& write,
                                  const Cancellation& cancellation);

}  // namespace flotilla
