#include "flotilla/pserver/net/address/address.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

const sockaddr* generic(const sockaddr_storage& storage) {
  return reinterpret_cast<const sockaddr*>(&storage);
}

}  // namespace

Address::Address(const sockaddr& address) {
  std::memcpy(&storage_, &address,
              address.sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
}

std::string Address::text() const {
  std::array<char, NI_MAXHOST> host = {};
  getnameinfo(generic(storage_), sizeof storage_, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  return host.data();
}

bool Address::is_loopback() const { return text() == "::1" || text().starts_with("127."); }

bool Address::is_own() const {
  if (is_loopback()) return true;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_io("cannot list", "this machine's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr != nullptr && one->ifa_addr->sa_family == storage_.ss_family &&
        Address(*one->ifa_addr).text() == text())
      return true;
  }
  return false;
}

int Address::try_to_bind(int port) const {
  const int trial = socket(storage_.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (trial < 0) return errno;
  const int yes = 1;
  setsockopt(trial, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_storage address = with_port(port);
  const int error = bind(trial, generic(address), sizeof address) == 0 ? 0 : errno;
  close(trial);
  return error;
}

// To connect a datagram socket chooses a route and sends nothing.
std::optional<Address> Address::own_towards() const {
  const int trial = socket(storage_.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (trial < 0) return std::nullopt;
  sockaddr_storage address = with_port(1);
  socklen_t length = sizeof address;
  const bool has_route = connect(trial, generic(address), length) == 0 &&
                         getsockname(trial, reinterpret_cast<sockaddr*>(&address), &length) == 0;
  close(trial);
  return has_route ? std::optional(Address(*generic(address))) : std::nullopt;
}

sockaddr_storage Address::with_port(int port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_storage address = storage_;
  const in_port_t number = htons(port);
  std::memcpy(reinterpret_cast<char*>(&address) + offsetof(sockaddr_in, sin_port), &number,
              sizeof number);
  return address;
}

void WaitLimit::retry(const std::string& what, const std::function<bool()>& attempt) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (bool is_first = true; !attempt(); is_first = false) {
    if (is_first) log(LogLevel::kWarning, "waiting up to {} s for {}", seconds, what);
    if (std::chrono::steady_clock::now() > deadline)
      fail(ErrorCode::kPeerLost, "waited {} s in vain for {}", seconds, what);
    check();
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

std::vector<Address> look_up(const std::string& host, int flags) {
  addrinfo hints = {};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next)
    addresses.emplace_back(*one->ai_addr);
  return addresses;
}

std::vector<Address> resolve(const std::string& host, const WaitLimit& wait_limit) {
  std::vector<Address> addresses;
  wait_limit.retry(fmt::format("the name {} to resolve", quote(host)), [&] {
    addresses = look_up(host);
    return !addresses.empty();
  });
  return addresses;
}

}  // namespace flotilla
