#include "flotilla/deploy/serving/grpc_server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_builder.h>

#include "flotilla/deploy/serving/grpc_protocol.h"
#include "flotilla/generated/inference.grpc.pb.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/pserver/net/rpc/listener.h"

namespace flotilla::serving {
namespace {

grpc::StatusCode grpc_code_for(Status status) {
  switch (status) {
    case Status::kOk:
      return grpc::StatusCode::OK;
    case Status::kBadRequest:
      return grpc::StatusCode::INVALID_ARGUMENT;
    case Status::kUnauthenticated:
      return grpc::StatusCode::UNAUTHENTICATED;
    case Status::kNotFound:
      return grpc::StatusCode::NOT_FOUND;
    case Status::kTooLarge:
      return grpc::StatusCode::RESOURCE_EXHAUSTED;
    case Status::kUnavailable:
      return grpc::StatusCode::UNAVAILABLE;
    case Status::kInternal:
      break;
  }
  return grpc::StatusCode::INTERNAL;
}

}  // namespace

class GrpcServer::Calls final : public inference::GRPCInferenceService::Service {
 public:
  explicit Calls(InferenceService& service) : service_(service) {}

  std::unique_ptr<grpc::Server> server;

 private:
  using Context = grpc::ServerContext;

  grpc::Status ServerLive(Context* /*context*/, const inference::Nothing* /*request*/,
                          inference::Verdict* verdict) override {
    verdict->set_is_true(true);
    return {};
  }

  grpc::Status ServerReady(Context* /*context*/, const inference::Nothing* /*request*/,
                           inference::Verdict* verdict) override {
    verdict->set_is_true(service_.is_ready());
    return {};
  }

  grpc::Status ModelReady(Context* /*context*/, const inference::ModelName* model,
                          inference::Verdict* verdict) override {
    try {
      verdict->set_is_true(service_.find(model->name(), model->version()) && service_.is_ready());
    } catch (const Refusal&) {
      verdict->set_is_true(false);
    }
    return {};
  }

  grpc::Status ServerMetadata(Context* context, const inference::Nothing* /*request*/,
                              inference::ServerDescription* description) override {
    return grpc_status_of(handle(*context, [&] {
      description->set_name("flotilla");
      description->set_version(service_.options().release);
      description->add_extensions("binary_tensor_data");
    }));
  }

  grpc::Status ModelMetadata(Context* context, const inference::ModelName* model,
                             inference::ModelDescription* description) override {
    return grpc_status_of(handle(*context, [&] {
      const std::shared_ptr<const Version> version = service_.find(model->name(), model->version());
      description->set_name(model->name());
      description->add_versions(version->name);
      description->set_platform("flotilla");
      write_tensor_specs(*version->model, *description);
    }));
  }

  grpc::Status ModelInfer(Context* context, const inference::InferRequest* message,
                          inference::InferResponse* response) override {
    const auto start = std::chrono::steady_clock::now();
    const Refusal outcome = handle(*context, [&] {
      Request request;
      const auto parse = [&]() -> const Request& {
        if (context->deadline() < std::chrono::system_clock::now())
          refuse(Status::kUnavailable, "the deadline passed while the request was waiting");
        return request = request_in(*message, service_.limits());
      };
      write_reply(service_.infer(message->model_name(), message->model_version(), parse),
                  *response);
      response->set_model_name(message->model_name());
      response->set_id(message->id());
    });
    service_.metrics().note_request("grpc", outcome.status(),
                                    std::chrono::steady_clock::now() - start);
    return grpc_status_of(outcome);
  }

  // The result has the status kOk if the caller is let in and `work` does not throw.
  template <typename Work>
  Refusal handle(const Context& context, Work work) const try {
    const auto given = context.client_metadata().find("authorization");
    service_.authorize(given == context.client_metadata().end()
                           ? std::string_view()
                           : std::string_view(given->second.data(), given->second.size()));
    work();
    return {Status::kOk, ""};
  } catch (const std::exception& error) {
    return Refusal::of(error);
  }

  static grpc::Status grpc_status_of(const Refusal& outcome) {
    return {grpc_code_for(outcome.status()), outcome.what()};
  }

  InferenceService& service_;
};

GrpcServer::GrpcServer(InferenceService& service, const Address& address, int port,
                       const std::optional<TlsFiles>& tls)
    : calls_(std::make_unique<Calls>(service)) {
  skip_lock_order_checks();
  grpc::EnableDefaultHealthCheckService(true);
  const std::string endpoint = endpoint_at(address.text(), port);
  grpc::ServerBuilder builder;
  // By default gRPC lets two servers share a port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(service.limits().bytes));
  // By default gRPC ends its spare threads at once, and so starts one for nearly every call.
  constexpr int kMostIdleThreads = 32;
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMostIdleThreads);
  builder.AddListeningPort(endpoint, server_credentials(tls), &port_);
  builder.RegisterService(calls_.get());
  calls_->server = builder.BuildAndStart();
  if (!calls_->server) fail(ErrorCode::kIo, "cannot listen on {}", endpoint);
}

GrpcServer::~GrpcServer() { finish(std::chrono::system_clock::now()); }

void GrpcServer::finish(std::chrono::system_clock::time_point deadline) {
  calls_->server->Shutdown(deadline);
}

}  // namespace flotilla::serving
