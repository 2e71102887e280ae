#pragma once

#include <string>

namespace flotilla {

// Held by at most one of the processes that share this host's ports, until it ends or drops this.
class HostLock {
 public:
  // Does not wait.
  explicit HostLock(const std::string& name);
  HostLock(const HostLock&) = delete;
  HostLock& operator=(const HostLock&) = delete;
  ~HostLock();

  bool is_anothers() const { return is_anothers_; }

 private:
  int socket_;
  bool is_anothers_ = false;
};

}  // namespace flotilla
