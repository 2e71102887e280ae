#pragma once

#include <string>

namespace flotilla {

// A named lock among the processes that share this host's ports. It is released when the object is
// destroyed or its process ends.
class HostLock {
 public:
  // Tries to take the lock, and does not wait for it.
  explicit HostLock(const std::string& name);
  HostLock(const HostLock&) = delete;
  HostLock& operator=(const HostLock&) = delete;
  ~HostLock();

  bool is_held_elsewhere() const { return is_held_elsewhere_; }

 private:
  int socket_;
  bool is_held_elsewhere_ = false;
};

}  // namespace flotilla
