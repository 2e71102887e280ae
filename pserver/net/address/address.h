#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

namespace flotilla {

// An IPv4 or IPv6 address, without a port. It is an immutable value.
class Address {
 public:
  explicit Address(const sockaddr& address);

  // Returns the numeric form, without brackets.
  std::string text() const;

  bool is_ipv6() const { return storage_.ss_family == AF_INET6; }
  bool is_loopback() const;

  // Returns whether the address belongs to this machine.
  bool is_local() const;

  // Returns the name of this machine's network interface that has the address, if one does.
  std::optional<std::string> interface_name() const;

  // Binds a socket to this address and port, and closes it again. Returns 0, or else the errno.
  int try_to_bind(int port) const;

  // Returns the address that this machine would use to reach this one, if it has a route there.
  std::optional<Address> source_address() const;

  // Returns the form that `bind` and `connect` take.
  sockaddr_storage with_port(int port) const;

 private:
  sockaddr_storage storage_ = {};
};

}  // namespace flotilla
