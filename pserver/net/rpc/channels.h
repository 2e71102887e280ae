// gRPC's settings for each end of a connection.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/server_builder.h>

#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla {

void add_listening_port(grpc::ServerBuilder& builder, const std::string& address,
                        const std::optional<TlsFiles>& tls);

// `target` has the addresses of `endpoint`, whose host a certificate must name. The channel shares
// its connection with no other.
std::shared_ptr<grpc::Channel> channel_to(const std::string& target, const std::string& endpoint,
                                          const std::optional<TlsFiles>& tls);

}  // namespace flotilla
