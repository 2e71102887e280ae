#pragma once

#include <string>

#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla {

inline constexpr const char* kBindVariable = "FLOTILLA_BIND_ADDRESS";

// The "host:port" that the server of this endpoint listens on: its own, unless
// FLOTILLA_BIND_ADDRESS gives another host. Throws if that is not this machine's, or if it is
// beyond loopback and anybody could join, and kIo if it is taken.
std::string listening_address(const std::string& endpoint, const Credentials& credentials,
                              const WaitLimit& wait_limit);

// For an endpoint beyond loopback. Throws if anybody could join there, unless that is allowed.
void expect_guarded(const std::string& endpoint, const Credentials& credentials);

}  // namespace flotilla
