#pragma once

#include <chrono>

#include "flotilla/deploy/serving/inference_service.h"
#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla::serving {

// Answers the protocol over gRPC, on threads of its own, from its construction on.
class GrpcServer {
 public:
  // The service must outlive the server. Throws kIo if it cannot listen.
  GrpcServer(InferenceService& service, const Address& address, int port,
             const std::optional<TlsFiles>& tls);
  ~GrpcServer();

  int port() const { return port_; }

  // Takes no more calls, and waits until those in flight have ended, or until the deadline.
  void finish(std::chrono::system_clock::time_point deadline);

 private:
  class Calls;

  int port_ = 0;
  std::unique_ptr<Calls> calls_;
};

}  // namespace flotilla::serving
