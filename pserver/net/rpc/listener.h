// The listening end of the transport: it accepts calls, and answers health checks.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/pserver/net/rpc/grpc_stream.h"

namespace grpc {
class ServerCredentials;
class Server;
}  // namespace grpc

namespace flotilla {

// With TLS, a caller must have a certificate that the authority has signed.
std::shared_ptr<grpc::ServerCredentials> server_credentials(const std::optional<TlsFiles>& tls);

// A gRPC server on one port, which hands each incoming call to a GrpcStream. With TLS it accepts
// only callers whose certificates the job's authority has signed.
//
// The owner must call `shut_down` and then drain the queue before it destroys the Listener. Only
// `shut_down` may run on another thread.
class Listener {
 public:
  // Throws kIo if the port is in use.
  Listener(const std::string& address, const std::optional<TlsFiles>& tls);
  ~Listener();

  // Returns the queue on which the operations of accepted streams complete.
  std::shared_ptr<grpc::CompletionQueue> queue() const;

  // Makes `stream` wait for the next call.
  void accept(GrpcStream& stream);

  // Stops listening and cancels every call. It blocks until all accepted streams are destroyed, so
  // another thread must run their completions meanwhile.
  void shut_down();

 private:
  std::unique_ptr<grpc::AsyncGenericService> service_;
  std::shared_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
};

// Answers the health check whose request `stream` has just read, and finishes the call. gRPC's own
// health service is not used, since it adds polling threads that every step would pass through.
void answer_health_check(GrpcStream& stream);

}  // namespace flotilla
