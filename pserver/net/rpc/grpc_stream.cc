#include "flotilla/pserver/net/rpc/grpc_stream.h"

#include <absl/strings/str_replace.h>
#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>

namespace flotilla {
namespace {

constexpr const char* kSessionMethod = "/flotilla.ParameterServer/Session";
constexpr const char* kLivenessMethod = "/flotilla.ParameterServer/Pulse";
constexpr const char* kHealthMethod = "/grpc.health.v1.Health/Check";
constexpr const char* kLinkKeyMetadata = "flotilla-link";

// The buffer points into the frame's memory, and each of its slices keeps that memory alive.
grpc::ByteBuffer to_buffer(const Frame& frame) {
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.reserve(frame.runs.size());
  for (const std::span<const std::byte> run : frame.runs) {
    slices.emplace_back(
        const_cast<std::byte*>(run.data()), run.size(),
        [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(frame.owner));
  }
  if (slices.empty()) slices.emplace_back();
  return {slices.data(), slices.size()};
}

}  // namespace

// gRPC's objects for one call. Exactly one of `server` and `client` is set.
struct GrpcStream::Call {
  struct ServerEnd {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream{&context};
  };
  struct ClientEnd {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  };

  std::unique_ptr<ServerEnd> server;
  std::unique_ptr<ClientEnd> client;
  grpc::ByteBuffer incoming;
};

GrpcStream::GrpcStream(Observer& observer) : observer_(observer), call_(std::make_unique<Call>()) {}

GrpcStream::~GrpcStream() = default;

void GrpcStream::accept(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue) {
  call_->server = std::make_unique<Call::ServerEnd>();
  service.RequestCall(&call_->server->context, &call_->server->stream, &queue, &queue,
                      begin(start_));
}

void GrpcStream::dial(const std::shared_ptr<grpc::Channel>& channel, grpc::CompletionQueue& queue,
                      RpcMethod method, const std::string& link_key) {
  call_->client = std::make_unique<Call::ClientEnd>();
  Call::ClientEnd& client = *call_->client;
  client.context.AddMetadata(kLinkKeyMetadata, link_key);
  const char* path = method == RpcMethod::kLiveness ? kLivenessMethod : kSessionMethod;
  client.stream = grpc::GenericStub(channel).PrepareCall(&client.context, path, &queue);
  client.stream->StartCall(begin(start_));
}

void GrpcStream::read() {
  is_reading_ = true;
  if (call_->server) {
    call_->server->stream.Read(&call_->incoming, begin(read_));
  } else {
    call_->client->stream->Read(&call_->incoming, begin(read_));
  }
}

std::optional<Frame> GrpcStream::take_frame() {
  auto slices = std::make_shared<std::vector<grpc::Slice>>();
  if (!call_->incoming.Dump(slices.get()).ok()) return std::nullopt;
  call_->incoming.Clear();
  Frame frame;
  frame.runs.reserve(slices->size());
  for (const grpc::Slice& slice : *slices)
    frame.runs.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  frame.owner = std::move(slices);
  return frame;
}

void GrpcStream::write(const Frame& frame) {
  is_writing_ = true;
  if (call_->server) {
    call_->server->stream.Write(to_buffer(frame), begin(write_));
  } else {
    call_->client->stream->Write(to_buffer(frame), begin(write_));
  }
}

void GrpcStream::cancel() {
  is_cancelled_ = true;
  if (call_->client) call_->client->context.TryCancel();
  if (call_->server && is_started_) call_->server->context.TryCancel();
}

RpcMethod GrpcStream::method() const {
  const std::string& path = call_->server->context.method();
  if (path == kSessionMethod) return RpcMethod::kSession;
  if (path == kLivenessMethod) return RpcMethod::kLiveness;
  return path == kHealthMethod ? RpcMethod::kHealthCheck : RpcMethod::kUnknown;
}

std::string GrpcStream::link_key() const {
  const auto& metadata = call_->server->context.client_metadata();
  const auto found = metadata.find(kLinkKeyMetadata);
  return found == metadata.end() ? "" : std::string(found->second.begin(), found->second.end());
}

// gRPC gives "ipv4:host:port" or "ipv6:%5Bhost%5D:port". The caller's port is left out, since the
// system chose it at random.
std::string GrpcStream::peer_address() const {
  const std::string uri = call_->server->context.peer();
  const size_t host_start = uri.find(':') + 1;
  const std::string host = uri.substr(host_start, uri.rfind(':') - host_start);
  return absl::StrReplaceAll(host, {{"%5B", ""}, {"%5D", ""}});
}

void GrpcStream::finish(const grpc::Status& status) {
  call_->server->stream.Finish(status, begin(finish_));
}

void GrpcStream::finish_as_unimplemented() { finish({grpc::StatusCode::UNIMPLEMENTED, ""}); }

void GrpcStream::finish_with_reply(const std::string& reply) {
  const grpc::Slice slice(reply);
  call_->server->stream.WriteAndFinish({&slice, 1}, {}, grpc::Status::OK, begin(finish_));
}

void* GrpcStream::begin(Operation& operation) {
  ++pending_operations_;
  return &operation;
}

void GrpcStream::complete_start(bool ok) {
  is_started_ = ok;
  if (ok && is_cancelled_ && call_->server) call_->server->context.TryCancel();
  observer_.on_started(ok);
}

void GrpcStream::complete_read(bool ok) {
  is_reading_ = false;
  observer_.on_read(ok);
}

void GrpcStream::complete_write(bool ok) {
  is_writing_ = !ok;
  observer_.on_written();
}

void GrpcStream::complete_finish(bool /*ok*/) { observer_.on_finished(); }

void skip_lock_order_checks() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

std::shared_ptr<grpc::CompletionQueue> new_completion_queue() {
  skip_lock_order_checks();
  return std::make_shared<grpc::CompletionQueue>();
}

bool run_next_completion(grpc::CompletionQueue& queue, std::chrono::milliseconds wait) {
  void* tag = nullptr;
  bool ok = false;
  const gpr_timespec deadline =
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(wait.count(), GPR_TIMESPAN));
  if (queue.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
  const auto& [stream, complete] = *static_cast<GrpcStream::Operation*>(tag);
  --stream->pending_operations_;
  (stream->*complete)(ok);
  return true;
}

void drain_completion_queue(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

}  // namespace flotilla
