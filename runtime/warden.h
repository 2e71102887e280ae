#pragma once

#include <sys/types.h>

namespace flotilla {

// Kills a process group if this process dies first, even by SIGKILL. It is a shell that waits for a
// pipe to close.
class Warden {
 public:
  explicit Warden(pid_t group);
  Warden(const Warden&) = delete;
  Warden& operator=(const Warden&) = delete;
  ~Warden();

 private:
  pid_t id_ = -1;
  int lifeline_ = -1;
};

}  // namespace flotilla
