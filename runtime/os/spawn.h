// The one way in which Flotilla starts a process. Most callers want ChildProcess, which also ends
// the process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

// Owns the two descriptors of a pipe. Both are closed on exec, and a closed one is -1.
struct Pipe {
  // Throws if the pipe cannot be made. The error names `purpose`, if one is given.
  Pipe() : Pipe(std::string_view()) {}
  explicit Pipe(std::string_view purpose);
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  void close_reader();
  void close_writer();

  int reader = -1;
  int writer = -1;
};

struct SpawnOptions {
  // The program and its arguments. A program without a slash is looked for in the caller's PATH.
  std::vector<std::string> command = {};

  // The child's whole environment, as NAME=value. By default the child has the caller's.
  std::optional<std::vector<std::string>> environment = {};

  // The descriptors that become the child's standard streams. By default it inherits each stream.
  std::optional<int> input = {};
  std::optional<int> output = {};
  std::optional<int> errors = {};

  // Closes every descriptor that is not given above, standard streams included.
  bool close_other_descriptors = false;

  // Before it runs the program, the child writes its id to this descriptor, as a line of text.
  std::optional<int> announce_id_to = {};

  // The child always leads a new process group. In a new session it also has no terminal.
  bool new_session = false;

  // Makes the kernel kill the child when the thread that started it ends.
  bool die_with_thread = false;

  // The child inherits the caller's blocked and ignored signals, unless these options undo that.
  bool unblock_signals = false;
  bool restore_sigpipe = false;
};

struct SpawnResult {
  enum class Failure { kNone, kCannotCreateProcess, kCannotRunProgram };

  Failure failure = Failure::kNone;
  pid_t id = -1;  // On success, the child, which the caller must reap.
  int error = 0;  // On failure, the value of errno.
};

// Starts a program, and returns once it runs or has failed to start. Any thread may call this
// function. It does not copy the caller's memory, so it is cheap in a large process too.
SpawnResult spawn_process(const SpawnOptions& options);

}  // namespace flotilla
