#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/pserver/net/auth/connection_probe.h"
#include "flotilla/pserver/net/rpc/grpc_stream.h"

namespace flotilla {

// Calls one endpoint, again and again until its peer listens, and finds out why calls fail. It has
// a connection of its own, which it shares with no other Dialer.
//
// A Link owns it. No function blocks, and none is thread-safe. `now` is in seconds, on any clock
// that the owner keeps.
class Dialer {
 public:
  // Makes a dialer for a session. The queue must outlive it.
  Dialer(std::string endpoint, std::optional<TlsFiles> tls, grpc::CompletionQueue& queue);

  // Returns a dialer for a liveness call to the same addresses, on a new connection.
  std::unique_ptr<Dialer> for_liveness_call() const;

  // Starts a call on `stream`. If the endpoint's name has not resolved yet, it starts none, and
  // another attempt is due at once.
  void dial(GrpcStream& stream, const std::string& link_key, double now);

  // Schedules the next attempt after a call has failed to start. Returns the reason to give up, as
  // in "server 0 <reason>", if the peer keeps rejecting this process's TLS connections.
  std::optional<std::string> handle_failure(double now);

  bool is_attempt_due(double now) const { return next_attempt_ && now > *next_attempt_; }

  // Returns what is known about the failures so far, as a clause to append to "did not answer". It
  // is empty if nothing is known.
  const std::string& failure_hint() const { return failure_hint_; }

 private:
  Dialer(std::string endpoint, std::optional<TlsFiles> tls, grpc::CompletionQueue& queue,
         BackgroundResolver resolver, RpcMethod method);

  std::optional<std::string> take_probe_result(double now);

  const std::string endpoint_;
  const std::optional<TlsFiles> tls_;
  grpc::CompletionQueue& queue_;
  BackgroundResolver resolver_;
  const RpcMethod method_;
  std::string target_;  // The addresses that `channel_` leads to, as gRPC spells them.
  std::shared_ptr<grpc::Channel> channel_;
  std::optional<double> next_attempt_;  // It is unset while a call is under way.
  std::future<std::optional<Rejection>> probe_;
  double next_probe_ = 0;
  std::optional<double> rejected_since_;  // It is set while every probe is rejected.
  std::string failure_hint_;
};

}  // namespace flotilla
