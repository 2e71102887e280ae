// What hosts resolve to, and which of that is this machine.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace flotilla {

class Address {
 public:
  explicit Address(const sockaddr& address);

  std::string text() const;
  bool is_ipv6() const { return storage_.ss_family == AF_INET6; }
  bool is_loopback() const;
  bool is_own() const;

  // The errno of binding it with this port, or 0.
  int try_to_bind(int port) const;

  // This machine's address on the route there, if there is a route.
  std::optional<Address> own_towards() const;

 private:
  sockaddr_storage with_port(int port) const;

  sockaddr_storage storage_ = {};
};

// How long to wait for what may yet come.
struct WaitLimit {
  double seconds;
  std::function<void()> check;  // It is called often, and throws to end the wait.

  // Throws kPeerLost, saying that `what` did not happen, unless `attempt` succeeds in time.
  void retry(const std::string& what, const std::function<bool()>& attempt) const;
};

// None if it does not resolve. The flags are getaddrinfo's.
std::vector<Address> look_up(const std::string& host, int flags = 0);

// At least one. A scheduler may publish a name some time after it has started its process.
std::vector<Address> resolve(const std::string& host, const WaitLimit& wait_limit);

}  // namespace flotilla
