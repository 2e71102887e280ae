// Finds out why connections to a server fail.
//
// gRPC reports every failure to connect as UNAVAILABLE, and gives the cause only as prose. So the
// probe makes a connection of its own, as gRPC would, and sees which stage fails. Its result only
// explains a failure: it never lets a peer in, and it carries no message of the job.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla {

// How a peer that accepted a TCP connection then failed to talk to this process.
enum class Rejection {
  kTlsHandshakeFailed,
  kCertificateForAnotherHost,
  kDroppedAfterTlsHandshake,
  kDroppedWithoutTls,
};

// Returns the likely cause and its remedy, as in "server 0 <description>".
std::string describe_rejection(Rejection rejection);

// Probes the addresses of `endpoint` on a new thread, which nobody has to wait for. The result is
// empty if one of them answers properly, and also if none can be reached or responds in time.
std::future<std::optional<Rejection>> start_connection_probe(std::vector<Address> addresses,
                                                             std::string endpoint,
                                                             std::optional<TlsFiles> tls);

}  // namespace flotilla
