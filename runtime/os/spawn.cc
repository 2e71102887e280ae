// posix_spawn cannot ask for a signal at the parent's death, and fork copies the page tables of a
// process that may hold a large model. So this file uses vfork, as posix_spawn does inside.
#include "flotilla/runtime/os/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// All that the child needs between vfork and exec. The parent prepares it, because the child runs
// in the parent's memory, beside its other threads, and so must not allocate, lock or throw.
struct ExecPlan {
  char* const* arguments;
  char* const* environment;
  int streams[3];  // For each standard stream, the descriptor that replaces it, or -1.
  int error_pipe;  // The child writes errno here if it cannot run the program.
  pid_t parent;
  sigset_t blocked_signals;
};

std::vector<char*> null_terminated_pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The child calls this before it unblocks signals, so that it never runs a handler of the parent.
void reset_signal_handlers(bool restore_sigpipe) {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_DFL) continue;
    if (action.sa_handler == SIG_IGN && !(restore_sigpipe && number == SIGPIPE)) continue;
    action = {};
    action.sa_handler = SIG_DFL;
    sigaction(number, &action, nullptr);
  }
}

bool announce_id(int descriptor) {
  std::array<char, 16> line = {};
  char* end = std::to_chars(line.data(), &line.back(), getpid()).ptr;
  *end++ = '\n';
  return write(descriptor, line.data(), end - line.data()) > 0;
}

bool redirect_streams(const ExecPlan& plan) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    const int source = plan.streams[stream];
    if (source < 0) continue;
    // dup2 would leave a descriptor that is already in place to be closed on exec.
    const int result = source == stream ? fcntl(stream, F_SETFD, 0) : dup2(source, stream);
    if (result < 0) return false;
  }
  return true;
}

// Keeps only the redirected streams and the error pipe. Returns the pipe's new descriptor.
int close_other_descriptors(const ExecPlan& plan) {
  constexpr int kErrorPipe = STDERR_FILENO + 1;
  if (plan.error_pipe != kErrorPipe) dup3(plan.error_pipe, kErrorPipe, O_CLOEXEC);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (plan.streams[stream] < 0) close(stream);
  }
  closefrom(kErrorPipe + 1);
  return kErrorPipe;
}

// Runs in the child. It never returns, so AddressSanitizer must not mark its frame, which lies on
// the parent's stack.
[[noreturn, gnu::noinline, gnu::no_sanitize_address]] void exec_in_child(
    const SpawnOptions& options, const ExecPlan& plan) {
  reset_signal_handlers(options.restore_sigpipe);
  bool is_ready = (options.new_session ? setsid() : setpgid(0, 0)) >= 0;
  if (options.die_with_thread) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // A parent that died before the request would never cause the signal.
    is_ready = is_ready && getppid() == plan.parent;
  }
  if (options.announce_id_to) is_ready = is_ready && announce_id(*options.announce_id_to);
  int error_pipe = plan.error_pipe;
  if (is_ready && redirect_streams(plan)) {
    if (options.close_other_descriptors) error_pipe = close_other_descriptors(plan);
    sigprocmask(SIG_SETMASK, &plan.blocked_signals, nullptr);
    execvpe(plan.arguments[0], plan.arguments, plan.environment);
  }
  const int error = errno;
  _exit(write(error_pipe, &error, sizeof error) < 0 ? 126 : 127);
}

// vfork returns twice, so it has a function of its own, with no variable that could be overwritten.
[[gnu::noinline]] pid_t vfork_and_exec(const SpawnOptions& options, const ExecPlan& plan) {
  // NOLINTBEGIN(clang-analyzer-unix.Vfork,bugprone-unsafe-functions): see ExecPlan.
  const pid_t id = vfork();
  if (id == 0) exec_in_child(options, plan);
  // NOLINTEND(clang-analyzer-unix.Vfork,bugprone-unsafe-functions)
  return id;
}

}  // namespace

Pipe::Pipe(std::string_view purpose) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    if (purpose.empty()) fail_io("cannot make", "a pipe");
    fail_io("cannot make a pipe for", purpose);
  }
  reader = ends[0];
  writer = ends[1];
}

Pipe::~Pipe() {
  close_reader();
  close_writer();
}

void Pipe::close_reader() {
  if (reader >= 0) close(std::exchange(reader, -1));
}

void Pipe::close_writer() {
  if (writer >= 0) close(std::exchange(writer, -1));
}

SpawnResult spawn_process(const SpawnOptions& options) {
  const std::vector<char*> arguments = null_terminated_pointers(options.command);
  std::vector<char*> variables;
  if (options.environment) variables = null_terminated_pointers(*options.environment);
  Pipe error_pipe;
  ExecPlan plan{.arguments = arguments.data(),
                .environment = options.environment ? variables.data() : environ,
                .streams = {options.input.value_or(-1), options.output.value_or(-1),
                            options.errors.value_or(-1)},
                .error_pipe = error_pipe.writer,
                .parent = getpid(),
                .blocked_signals = {}};

  // The child starts with every signal blocked, until it has dropped this process's handlers.
  sigset_t all_signals;
  sigset_t callers_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &callers_mask);
  plan.blocked_signals = callers_mask;
  if (options.unblock_signals) sigemptyset(&plan.blocked_signals);
  const pid_t id = vfork_and_exec(options, plan);
  int error = errno;
  pthread_sigmask(SIG_SETMASK, &callers_mask, nullptr);
  if (id < 0) return {.failure = SpawnResult::Failure::kCannotCreateProcess, .error = error};

  // A successful exec closes the pipe with nothing in it.
  error_pipe.close_writer();
  if (TEMP_FAILURE_RETRY(read(error_pipe.reader, &error, sizeof error)) <= 0) return {.id = id};
  TEMP_FAILURE_RETRY(waitpid(id, nullptr, 0));
  return {.failure = SpawnResult::Failure::kCannotRunProgram, .error = error};
}

}  // namespace flotilla
