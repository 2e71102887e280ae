#pragma once

#include <sys/types.h>

namespace flotilla {

// Kills a process group if this process dies first, even by SIGKILL. It is a shell that waits for a
// pipe to close.
class OrphanKiller {
 public:
  explicit OrphanKiller(pid_t group);
  OrphanKiller(const OrphanKiller&) = delete;
  OrphanKiller& operator=(const OrphanKiller&) = delete;
  ~OrphanKiller();

 private:
  pid_t id_ = -1;
  int lifeline_ = -1;
};

}  // namespace flotilla
