// Decides where a server may listen.
#pragma once

#include <string>

#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla {

inline constexpr const char* kBindVariable = "FLOTILLA_BIND_ADDRESS";

// Returns the "host:port" on which the server of this endpoint listens. That is the endpoint
// itself, unless FLOTILLA_BIND_ADDRESS gives another host.
//
// Throws kConfiguration if the host is not this machine, or if it is beyond loopback and anybody
// could join. Throws kIo if the port is in use.
std::string listening_address(const std::string& endpoint, const Credentials& credentials,
                              const WaitLimit& wait_limit);

// Throws kConfiguration unless the credentials have a token or TLS, or explicitly allow neither.
// Call it for an endpoint beyond loopback.
void expect_access_control(const std::string& endpoint, const Credentials& credentials);

}  // namespace flotilla
