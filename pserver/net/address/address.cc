#include "flotilla/pserver/net/address/address.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

const sockaddr* as_sockaddr(const sockaddr_storage& storage) {
  return reinterpret_cast<const sockaddr*>(&storage);
}

}  // namespace

Address::Address(const sockaddr& address) {
  std::memcpy(&storage_, &address,
              address.sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
}

std::string Address::text() const {
  std::array<char, NI_MAXHOST> host = {};
  getnameinfo(as_sockaddr(storage_), sizeof storage_, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  return host.data();
}

bool Address::is_loopback() const { return text() == "::1" || text().starts_with("127."); }

bool Address::is_local() const { return is_loopback() || interface_name().has_value(); }

std::optional<std::string> Address::interface_name() const {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_io("cannot list", "this machine's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == storage_.ss_family &&
        Address(*entry->ifa_addr).text() == text())
      return entry->ifa_name;
  }
  return std::nullopt;
}

int Address::try_to_bind(int port) const {
  const int descriptor = socket(storage_.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return errno;
  const int yes = 1;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_storage address = with_port(port);
  const int error = bind(descriptor, as_sockaddr(address), sizeof address) == 0 ? 0 : errno;
  close(descriptor);
  return error;
}

// Connecting a datagram socket makes the system choose a route, and sends nothing.
std::optional<Address> Address::source_address() const {
  const int descriptor = socket(storage_.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return std::nullopt;
  sockaddr_storage address = with_port(1);
  socklen_t length = sizeof address;
  const bool has_route =
      connect(descriptor, as_sockaddr(address), length) == 0 &&
      getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) == 0;
  close(descriptor);
  return has_route ? std::optional(Address(*as_sockaddr(address))) : std::nullopt;
}

sockaddr_storage Address::with_port(int port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_storage address = storage_;
  const in_port_t number = htons(port);
  std::memcpy(reinterpret_cast<char*>(&address) + offsetof(sockaddr_in, sin_port), &number,
              sizeof number);
  return address;
}

}  // namespace flotilla
