#include "flotilla/trainer/data/text/pipe_command.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// In a session of its own, so that it can be killed whole and cannot wait for a terminal. Returns
// an errno.
int spawn_bash(const std::string& command, const std::string& path, int input, int output,
               pid_t& id) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const std::array<const char*, 8> arguments = {
      "bash", "-o", "pipefail", "-c", command.c_str(), "pipe command", path.c_str(), nullptr};
  const int error = posix_spawnp(&id, "bash", &actions, &attributes,
                                 const_cast<char* const*>(arguments.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

PipeCommand::PipeCommand(std::string command, std::string path, int input,
                         const std::stop_token& stop)
    : command_(std::move(command)), path_(std::move(path)) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_io("cannot make a pipe for", path_);
  output_ = ends[0];
  const int error = spawn_bash(command_, path_, input, ends[1], id_);
  close(ends[1]);
  if (error != 0) {
    close(output_);
    errno = error;
    fail_io("cannot start bash for the pipe command", command_);
  }
  orphan_killer_.emplace(id_);
  on_stop_.emplace(stop, [id = id_] { kill(-id, SIGKILL); });
}

PipeCommand::~PipeCommand() {
  on_stop_.reset();
  kill(-id_, SIGKILL);
  orphan_killer_.reset();
  close(output_);
  TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
}

// The process is not reaped until the end, so that its id cannot pass to another's group.
void PipeCommand::expect_success() const {
  siginfo_t ending = {};
  if (TEMP_FAILURE_RETRY(waitid(P_PID, id_, &ending, WEXITED | WNOWAIT)) != 0)
    fail_io("cannot wait for the pipe command", command_);
  const bool exited = ending.si_code == CLD_EXITED;
  // A stage that a later one cut short on purpose, as head does, has not failed.
  if (exited && (ending.si_status == 0 || ending.si_status == 128 + SIGPIPE)) return;
  fail(ErrorCode::kBadData, "the pipe command {} failed on {}, with {} {}", quote(command_),
       quote(path_), exited ? "exit status" : "signal", ending.si_status);
}

}  // namespace flotilla
