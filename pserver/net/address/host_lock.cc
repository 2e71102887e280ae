#include "flotilla/pserver/net/address/host_lock.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

// The lock is the name of an abstract socket, which begins with a zero byte. Like a port, such a
// name belongs to the network namespace.
HostLock::HostLock(const std::string& name)
    : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (socket_ < 0) fail_io("cannot take", "the lock " + name);
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  is_held_elsewhere_ = bind(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 &&
                       errno == EADDRINUSE;
}

HostLock::~HostLock() { close(socket_); }

}  // namespace flotilla
