#include "flotilla/runtime/os/child_process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla {
namespace {

std::vector<std::string> changed_environment(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!changes.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (!value.empty()) entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

SpawnOptions spawn_options_for(const ChildOptions& options, const File& input) {
  return {.command = options.command,
          .environment = changed_environment(options.environment),
          .input = input.descriptor(),
          .output = options.output,
          .errors = options.errors,
          .die_with_thread = true,
          .unblock_signals = true};
}

pid_t start_child(SpawnOptions options, const OrphanKiller& orphan_killer) {
  options.announce_id_to = orphan_killer.id_pipe();
  const SpawnResult child = spawn_process(options);
  if (child.failure == SpawnResult::Failure::kNone) return child.id;
  const std::string& program = options.command.front();
  if (child.failure == SpawnResult::Failure::kCannotCreateProcess) {
    errno = child.error;
    fail_io("cannot start", program);
  }
  const bool is_in_working_folder =
      program.find('/') == std::string::npos && access(program.c_str(), F_OK) == 0;
  fail(ErrorCode::kConfiguration, "cannot run {}: {}{}", quote(program), std::strerror(child.error),
       is_in_working_folder ? "; for the one in this folder, write " + quote("./" + program) : "");
}

// Returns the status of a child that has ended, and does not reap it. `flags` are for waitid.
std::optional<int> peek_at_status(pid_t id, int flags) {
  siginfo_t ending = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, id, &ending, WEXITED | WNOWAIT | flags));
  if (ending.si_pid == 0) return std::nullopt;
  return ending.si_code == CLD_EXITED ? W_EXITCODE(ending.si_status, 0) : ending.si_status;
}

}  // namespace

OrphanKiller::OrphanKiller() {
  // In a session of its own, the shell survives a signal to this process's group or terminal.
  const SpawnResult shell = spawn_process(
      {.command = {"/bin/sh", "-c", "read group || exit; read _; kill -s KILL -- -$group"},
       .environment = std::vector<std::string>(),
       .input = pipe_.reader,
       .close_other_descriptors = true,
       .new_session = true});
  if (shell.failure != SpawnResult::Failure::kNone) {
    errno = shell.error;
    fail_io("cannot start", "/bin/sh");
  }
  shell_ = shell.id;
  pipe_.close_reader();
}

OrphanKiller::~OrphanKiller() {
  kill(shell_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(shell_, nullptr, 0));
}

ChildProcess::ChildProcess(const ChildOptions& options)
    : ChildProcess(spawn_options_for(options, File("/dev/null", O_RDONLY))) {}

ChildProcess::ChildProcess(SpawnOptions options)
    : orphan_killer_(std::in_place), id_(start_child(std::move(options), *orphan_killer_)) {}

ChildProcess::~ChildProcess() {
  signal(SIGKILL);
  // The OrphanKiller must end before the group's id can be used again.
  orphan_killer_.reset();
  TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
}

void ChildProcess::signal(int number) const { kill(-id_, number); }

std::optional<int> ChildProcess::status() const { return peek_at_status(id_, WNOHANG); }

std::optional<int> ChildProcess::wait() const { return peek_at_status(id_, 0); }

bool ChildProcess::is_stopped() const {
  siginfo_t change = {};
  waitid(P_PID, id_, &change, WSTOPPED | WNOHANG | WNOWAIT);
  return change.si_pid != 0;
}

}  // namespace flotilla
