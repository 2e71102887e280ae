// A tensor to another thread and back over loopback, as a push and a pull move it.
#include "flotilla/pserver/net/rpc/transport.h"

#include <arpa/inet.h>
#include <benchmark/benchmark.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <thread>

#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr double kTimeoutSeconds = 30;

Tensor tensor_of_bytes(int64_t bytes) { return {kFloat32, {bytes / int64_t{sizeof(float)}}}; }

LinkEvent next_message(Transport& transport) {
  while (true) {
    std::optional<LinkEvent> event = transport.poll();
    if (event && event->message) return std::move(*event);
    if (event) fail(ErrorCode::kPeerLost, "the other end {}", event->end_reason);
  }
}

void round_trip_grpc(benchmark::State& state) {
  const ReservedPort port;
  const std::string endpoint = fmt::format("127.0.0.1:{}", port.number());
  Transport server = Transport::listen(endpoint, {}, kTimeoutSeconds);
  Transport client = Transport::connect({endpoint}, {}, kTimeoutSeconds);
  Message message;
  message.envelope.mutable_push();
  client.send(0, message);
  client.trust(0);
  const int link = next_message(server).link;
  server.trust(link);
  const Message answer{message.envelope, {tensor_of_bytes(state.range(0))}};
  const std::jthread serving([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (server.poll()) server.send(link, answer);
    }
  });
  message.tensors = {tensor_of_bytes(state.range(0))};
  while (state.KeepRunning()) {
    client.send(0, message);
    next_message(client);
  }
  state.SetBytesProcessed(state.iterations() * 2 * state.range(0));
}

// One end of a connection. Like the above, it sends one tensor and receives into another.
class Socket {
 public:
  Socket(int descriptor, int64_t bytes)
      : descriptor_(descriptor), outgoing_(tensor_of_bytes(bytes)) {
    const int on = 1;
    if (setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0)
      fail_io("cannot connect over", "loopback");
  }
  Socket(const Socket&) = delete;
  ~Socket() { close(descriptor_); }

  bool send_all() const {
    const std::span<const std::byte> bytes = bytes_of(outgoing_);
    return send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }
  bool receive_all() {
    const std::span<std::byte> bytes = overwrite_bytes(incoming_, kFloat32, outgoing_.shape());
    return recv(descriptor_, bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes);
  }

 private:
  int descriptor_;
  Tensor outgoing_;
  Tensor incoming_;
};

void round_trip_tcp(benchmark::State& state) {
  sockaddr_in own{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* address = reinterpret_cast<sockaddr*>(&own);
  socklen_t length = sizeof own;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int caller = socket(AF_INET, SOCK_STREAM, 0);
  if (listener < 0 || caller < 0 || bind(listener, address, length) != 0 ||
      listen(listener, 1) != 0 || getsockname(listener, address, &length) != 0 ||
      connect(caller, address, length) != 0)
    fail_io("cannot connect over", "loopback");
  const std::jthread serving([&, accepted = accept(listener, nullptr, nullptr)] {
    for (Socket server(accepted, state.range(0)); server.receive_all() && server.send_all();) {
    }
  });
  close(listener);
  Socket client(caller, state.range(0));
  while (state.KeepRunning()) {
    if (!client.send_all() || !client.receive_all()) fail_io("cannot send over", "loopback");
  }
  state.SetBytesProcessed(state.iterations() * 2 * state.range(0));
}

void usual_sizes(benchmark::internal::Benchmark* family) {
  family->Arg(64)->Arg(2 << 20)->Arg(32 << 20)->UseRealTime()->MinTime(1);
  family->Unit(benchmark::kMicrosecond);
}
BENCHMARK(round_trip_grpc)->Apply(usual_sizes);
BENCHMARK(round_trip_tcp)->Apply(usual_sizes);

}  // namespace
}  // namespace flotilla
