#include "flotilla/runtime/os/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

std::vector<std::string> changed_environment(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (!value.empty()) entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ChildProcess::ChildProcess(const ChildOptions& options) {
  const std::vector<std::string> environment = changed_environment(options.environment);
  const std::vector<char*> argv = c_strings(options.command);
  const std::vector<char*> envp = c_strings(environment);
  const pid_t parent = getpid();
  Pipe exec_error;
  id_ = fork();
  if (id_ < 0) fail_io("cannot start", options.command.front());
  if (id_ == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (getppid() == parent && nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(options.output, STDOUT_FILENO) >= 0 && dup2(options.errors, STDERR_FILENO) >= 0) {
      execvpe(argv.front(), argv.data(), envp.data());
    }
    const int cause = errno;
    _exit(write(exec_error.writer, &cause, sizeof cause) < 0 ? 126 : 127);
  }
  exec_error.close_writer();
  int cause = 0;
  if (TEMP_FAILURE_RETRY(read(exec_error.reader, &cause, sizeof cause)) > 0) {
    waitpid(id_, nullptr, 0);
    const std::string& program = options.command.front();
    const bool is_here =
        program.find('/') == std::string::npos && access(program.c_str(), F_OK) == 0;
    fail(ErrorCode::kConfiguration, "cannot run {}: {}{}", quote(program), std::strerror(cause),
         is_here ? "; for the one in this folder, write " + quote("./" + program) : "");
  }
  orphan_killer_.emplace(id_);
}

ChildProcess::~ChildProcess() {
  signal(SIGKILL);
  orphan_killer_.reset();
  waitpid(id_, nullptr, 0);
}

void ChildProcess::signal(int number) const { kill(-id_, number); }

// The process is not reaped until the end, so that its id cannot pass to another's group.
std::optional<int> ChildProcess::status() const {
  siginfo_t ending = {};
  waitid(P_PID, id_, &ending, WEXITED | WNOHANG | WNOWAIT);
  if (ending.si_pid == 0) return std::nullopt;
  return ending.si_code == CLD_EXITED ? W_EXITCODE(ending.si_status, 0) : ending.si_status;
}

bool ChildProcess::is_stopped() const {
  siginfo_t change = {};
  waitid(P_PID, id_, &change, WSTOPPED | WNOHANG | WNOWAIT);
  return change.si_pid != 0;
}

Pipe::Pipe() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_io("cannot make", "a pipe");
  reader = ends[0];
  writer = ends[1];
}

Pipe::~Pipe() {
  close(reader);
  close_writer();
}

void Pipe::close_writer() {
  if (writer >= 0) close(std::exchange(writer, -1));
}

}  // namespace flotilla
