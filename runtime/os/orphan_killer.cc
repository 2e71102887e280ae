#include "flotilla/runtime/os/orphan_killer.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

OrphanKiller::OrphanKiller(pid_t group) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_io("cannot make", "a pipe");
  lifeline_ = ends[1];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const std::string script = fmt::format("read _; kill -s KILL -- -{}", group);
  const std::array<const char*, 4> arguments = {"sh", "-c", script.c_str(), nullptr};
  const std::array<char*, 1> no_variables = {nullptr};
  const int error = posix_spawn(&id_, "/bin/sh", &actions, &attributes,
                                const_cast<char* const*>(arguments.data()), no_variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
  if (error == 0) return;
  close(lifeline_);
  errno = error;
  fail_io("cannot start", "/bin/sh");
}

OrphanKiller::~OrphanKiller() {
  kill(id_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
  close(lifeline_);
}

}  // namespace flotilla
