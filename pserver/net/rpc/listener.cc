#include "flotilla/pserver/net/rpc/listener.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <climits>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

bool asks_about_this_service(const Frame& health_request) {
  std::string bytes;
  for (const std::span<const std::byte> run : health_request.runs)
    bytes.append(reinterpret_cast<const char*>(run.data()), run.size());
  proto::HealthRequest request;
  return request.ParseFromString(bytes) &&
         (request.service().empty() || request.service() == "flotilla.ParameterServer");
}

}  // namespace

std::shared_ptr<grpc::ServerCredentials> server_credentials(const std::optional<TlsFiles>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

Listener::Listener(const std::string& address, const std::optional<TlsFiles>& tls)
    : service_(std::make_unique<grpc::AsyncGenericService>()) {
  skip_lock_order_checks();
  grpc::ServerBuilder builder;
  // By default gRPC lets two servers share a port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // By default the system ends a connection after an outage of 20 s, whatever the job's timeout.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, INT_MAX);
  builder.AddListeningPort(address, server_credentials(tls));
  builder.RegisterAsyncGenericService(service_.get());
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  if (!server_) {
    drain_completion_queue(*queue_);
    fail(ErrorCode::kIo, "cannot listen on {}: the port is in use", printable(address));
  }
}

Listener::~Listener() = default;

std::shared_ptr<grpc::CompletionQueue> Listener::queue() const { return queue_; }

void Listener::accept(GrpcStream& stream) { stream.accept(*service_, *queue_); }

void Listener::shut_down() { server_->Shutdown(std::chrono::system_clock::now()); }

void answer_health_check(GrpcStream& stream) {
  const std::optional<Frame> request = stream.take_frame();
  if (!request || !asks_about_this_service(*request)) {
    stream.finish({grpc::StatusCode::NOT_FOUND, "there is no such service"});
    return;
  }
  proto::HealthAnswer answer;
  answer.set_status(proto::HealthAnswer::SERVING);
  stream.finish_with_reply(answer.SerializeAsString());
}

}  // namespace flotilla
