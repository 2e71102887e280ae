#include "flotilla/pserver/net/rpc/dialer.h"

#include <absl/strings/str_replace.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

constexpr const char* kUnresolvedHint = "; its name does not resolve";
constexpr double kSecondsBetweenAttempts = 0.02;
constexpr double kSecondsBetweenProbes = 0.15;

// A server that is shutting down also accepts connections and drops them, but not for this long.
constexpr double kLastingRejectionSeconds = 1.5;

// A gRPC target lists addresses of one family, so among IPv6 addresses an IPv4 address takes its
// mapped form.
std::string grpc_target(const std::vector<Address>& addresses, int port) {
  const bool has_ipv6 = std::ranges::any_of(addresses, &Address::is_ipv6);
  Endpoints list;
  for (const Address& address : addresses) {
    const char* mapping = has_ipv6 && !address.is_ipv6() ? "::ffff:" : "";
    list.push_back(endpoint_at(mapping + address.text(), port));
  }
  return (has_ipv6 ? "ipv6:" : "ipv4:") + absl::StrReplaceAll(join(list, ","), {{"%", "%25"}});
}

// `target` lists the addresses of `endpoint`.
std::shared_ptr<grpc::Channel> new_channel(const std::string& target, const std::string& endpoint,
                                           const std::optional<TlsFiles>& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // By default, channels to the same target share one connection.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Processes start in any order, so a server that is not there yet is tried again soon.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  const std::string name = tls ? tls->expected_name(endpoint) : endpoint;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, name);
  if (tls) arguments.SetSslTargetNameOverride(name);
  return grpc::CreateCustomChannel(
      target,
      tls ? grpc::SslCredentials({tls->authority, tls->key, tls->certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

}  // namespace

Dialer::Dialer(std::string endpoint, std::optional<TlsFiles> tls, grpc::CompletionQueue& queue)
    : endpoint_(std::move(endpoint)),
      tls_(std::move(tls)),
      queue_(queue),
      resolver_(host_of(endpoint_)),
      method_(RpcMethod::kSession) {}

Dialer::Dialer(std::string endpoint, std::optional<TlsFiles> tls, grpc::CompletionQueue& queue,
               BackgroundResolver resolver, RpcMethod method)
    : endpoint_(std::move(endpoint)),
      tls_(std::move(tls)),
      queue_(queue),
      resolver_(std::move(resolver)),
      method_(method) {}

std::unique_ptr<Dialer> Dialer::for_liveness_call() const {
  return std::unique_ptr<Dialer>(
      new Dialer(endpoint_, tls_, queue_, resolver_.fixed_copy(), RpcMethod::kLiveness));
}

void Dialer::dial(GrpcStream& stream, const std::string& link_key, double now) {
  const std::vector<Address>& addresses = resolver_.addresses();
  if (addresses.empty()) {
    failure_hint_ = kUnresolvedHint;
    next_attempt_ = now;
    return;
  }
  if (!channel_) failure_hint_.clear();
  if (std::string target = grpc_target(addresses, port_of(endpoint_)); target != target_) {
    target_ = std::move(target);
    channel_ = new_channel(target_, endpoint_, tls_);
  }
  next_attempt_.reset();
  stream.dial(channel_, queue_, method_, link_key);
}

std::optional<std::string> Dialer::handle_failure(double now) {
  next_attempt_ = now + kSecondsBetweenAttempts;
  // Nobody is told why a liveness call failed.
  if (method_ != RpcMethod::kSession) return std::nullopt;

  std::optional<std::string> reason_to_give_up = take_probe_result(now);
  if (reason_to_give_up) return reason_to_give_up;
  if (!rejected_since_) resolver_.look_up_again();
  if (!probe_.valid() && now >= next_probe_) {
    next_probe_ = now + kSecondsBetweenProbes;
    probe_ = start_connection_probe(resolver_.addresses(), endpoint_, tls_);
  }
  return std::nullopt;
}

std::optional<std::string> Dialer::take_probe_result(double now) {
  if (!probe_.valid() || probe_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return std::nullopt;
  const std::optional<Rejection> rejection = probe_.get();
  if (!rejection) {
    rejected_since_.reset();
    failure_hint_.clear();
    return std::nullopt;
  }
  std::string reason = describe_rejection(*rejection);
  failure_hint_ = "; it " + reason;
  if (!rejected_since_) rejected_since_ = now;
  // Without TLS the peer may be a proxy whose server has yet to start, so the attempts go on.
  if (!tls_ || now <= *rejected_since_ + kLastingRejectionSeconds) return std::nullopt;
  return reason;
}

}  // namespace flotilla
