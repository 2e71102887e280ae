#pragma once

#include <map>
#include <string>

#include "flotilla/fleet/rendezvous/layout.h"

namespace flotilla {

// Returns the variables from which torch.distributed joins this machine's trainer `rank` to the
// others. They meet at trainer 0's endpoint, which Flotilla itself does not listen on.
std::map<std::string, std::string> torch_variables(const ProcessGroup& trainers, int rank);

}  // namespace flotilla
