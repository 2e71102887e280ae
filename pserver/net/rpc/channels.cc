#include "flotilla/pserver/net/rpc/channels.h"

#include <grpcpp/grpcpp.h>

#include <climits>

namespace flotilla {
namespace {

std::shared_ptr<grpc::ServerCredentials> server_security(const std::optional<TlsFiles>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

}  // namespace

void add_listening_port(grpc::ServerBuilder& builder, const std::string& address,
                        const std::optional<TlsFiles>& tls) {
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Otherwise the system ends a connection after an outage of 20 s, whatever the job's timeout.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, INT_MAX);
  builder.AddListeningPort(address, server_security(tls));
}

std::shared_ptr<grpc::Channel> channel_to(const std::string& target, const std::string& endpoint,
                                          const std::optional<TlsFiles>& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Processes start in any order, so a server that is not there yet is tried again soon.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  const std::string& name = tls && !tls->server_name.empty() ? tls->server_name : endpoint;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, name);
  if (tls) arguments.SetSslTargetNameOverride(name);
  return grpc::CreateCustomChannel(
      target,
      tls ? grpc::SslCredentials({tls->authority, tls->key, tls->certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

}  // namespace flotilla
