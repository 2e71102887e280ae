#include "flotilla/pserver/net/rpc/transport.h"

#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/pserver/net/auth/connection_probe.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

constexpr const char* kTestHost = "127.0.0.1";

Address loopback_address() {
  return resolve(kTestHost, {1, [] {}}).front();
}

// Relays TCP connections from a port of its own to another port on loopback. Like a proxy, it drops
// a connection if nothing listens on that port.
class TcpRelay {
 public:
  explicit TcpRelay(int target_port) : target_port_(target_port) {
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int yes = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    const sockaddr_storage address = loopback_address().with_port(port_.number());
    EXPECT_EQ(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    EXPECT_EQ(listen(listener, SOMAXCONN), 0);
    sockets_.push_back({listener, POLLIN, 0});
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  std::string endpoint() const { return endpoint_at(kTestHost, port_.number()); }

  // The first connection stays open, but carries no more bytes.
  void stall_first_connection() { is_first_stalled_ = true; }

 private:
  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (is_first_stalled_) sockets_.at(1).events = sockets_.at(2).events = 0;
      if (poll(sockets_.data(), sockets_.size(), 10) <= 0) continue;
      for (size_t i = 1; i < sockets_.size(); ++i) {
        if (sockets_[i].revents != 0) relay(sockets_[i], sockets_[i % 2 == 1 ? i + 1 : i - 1]);
      }
      if (sockets_.front().revents != 0) accept_connection();
    }
    for (const pollfd& entry : sockets_) close(entry.fd);
  }

  void accept_connection() {
    sockets_.push_back({accept4(sockets_.front().fd, nullptr, nullptr, SOCK_CLOEXEC), POLLIN, 0});
    const int target = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const sockaddr_storage address = loopback_address().with_port(target_port_);
    // If this fails, so does the first read, which closes both sockets.
    std::ignore = connect(target, reinterpret_cast<const sockaddr*>(&address), sizeof address);
    sockets_.push_back({target, POLLIN, 0});
  }

  static void relay(pollfd& from, pollfd& to) {
    std::array<char, 4096> bytes = {};
    const ssize_t count = recv(from.fd, bytes.data(), bytes.size(), 0);
    if (count > 0 && send(to.fd, bytes.data(), count, MSG_NOSIGNAL) == count) return;
    close(std::exchange(from.fd, -1));
    close(std::exchange(to.fd, -1));
  }

  const int target_port_;
  const ReservedPort port_;
  std::vector<pollfd> sockets_;  // The listener comes first, and then each connection's two ends.
  std::atomic<bool> is_first_stalled_ = false;
  std::jthread thread_;
};

class Links : public ::testing::Test {
 protected:
  static Message push_of_step(int step) {
    Message message;
    message.envelope.mutable_push()->set_step(step);
    return message;
  }

  static LinkEvent next_event(Transport& transport) {
    LinkEvent next;
    wait_until("an event", [&] {
      std::optional<LinkEvent> event = transport.poll();
      if (event) next = std::move(*event);
      return event.has_value();
    });
    return next;
  }

  static int64_t step_in(const LinkEvent& event) {
    return event.message ? event.message->envelope.push().step() : -1;
  }

  static std::optional<Rejection> probe(const std::string& endpoint) {
    return start_connection_probe({loopback_address()}, endpoint, std::nullopt).get();
  }

  const ReservedPort port_;
  const std::string endpoint_ = endpoint_at(kTestHost, port_.number());
};

TEST_F(Links, DeliverInOrderToAServerThatStartsLateAndThenReportTheEnd) {
  constexpr int kSteps = 20;  // This is more than the receiver buffers.
  Transport client = Transport::connect({endpoint_}, {}, 60);
  for (int step = 0; step < kSteps; ++step) client.send(0, push_of_step(step));
  for (int i = 0; i < 5; ++i) EXPECT_FALSE(client.poll());

  Transport server = Transport::listen(endpoint_, {}, 60);
  for (int step = 0; step < kSteps; ++step) {
    const LinkEvent event = next_event(server);
    ASSERT_EQ(step_in(event), step);
    server.trust(event.link);
    EXPECT_EQ(server.peer(event.link), kTestHost);
  }
  client.close(0);
  EXPECT_EQ(next_event(server).end_reason, "broke the connection");
  EXPECT_FALSE(client.poll());
}

TEST_F(Links, ALivenessCallTellsAStalledConnectionFromALostPeer) {
  constexpr double kTimeout = 3;
  Transport server = Transport::listen(endpoint_, {}, 60);
  TcpRelay relay(port_.number());
  Transport client = Transport::connect({relay.endpoint()}, {}, kTimeout);
  client.send(0, push_of_step(1));
  const int link = next_event(server).link;
  server.trust(link);
  server.send(link, push_of_step(2));
  ASSERT_EQ(step_in(next_event(client)), 2);

  relay.stall_first_connection();
  const LinkEvent end = next_event(client);
  EXPECT_THAT(end.end_reason, HasSubstr("can be reached again"));
  EXPECT_GT(end.seconds_silent, 2 * kTimeout);
}

TEST_F(Links, AProbeReportsOnlyAPeerThatAcceptsAndThenDrops) {
  const TcpRelay relay(port_.number());
  EXPECT_EQ(probe(endpoint_), std::nullopt);
  EXPECT_EQ(probe(relay.endpoint()), Rejection::kDroppedWithoutTls);
  const Transport server = Transport::listen(endpoint_, {}, 60);
  EXPECT_EQ(probe(relay.endpoint()), std::nullopt);
}

}  // namespace
}  // namespace flotilla
