#pragma once

#include <chrono>

#include "flotilla/deploy/serving/inference_service.h"
#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla::serving {

// Answers the protocol over HTTP, from its construction on. Each connection has a thread, so a
// request passes through no other.
class HttpServer {
 public:
  // The service must outlive the server. Throws kIo if it cannot listen.
  HttpServer(InferenceService& service, const Address& address, const std::optional<TlsFiles>& tls);
  ~HttpServer();

  int port() const;

  // Takes no more connections. Those that are open are closed after their next reply.
  void stop_listening();

  // Waits until no request is in flight, or until the deadline.
  void finish(std::chrono::system_clock::time_point deadline);

 private:
  class Daemon;

  std::unique_ptr<Daemon> daemon_;
};

}  // namespace flotilla::serving
