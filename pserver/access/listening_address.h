#pragma once

#include <string>

#include "flotilla/pserver/access/credentials.h"

namespace flotilla {

// The "host:port" that the server of this endpoint listens on: its own, unless
// FLOTILLA_BIND_ADDRESS gives another host. Throws if that is taken or is not this machine's, or if
// it is beyond loopback and anybody could join.
std::string listening_address(const std::string& endpoint, const Credentials& credentials);

}  // namespace flotilla
