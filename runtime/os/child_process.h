// Child processes that never outlive their parent.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/os/spawn.h"

namespace flotilla {

// Kills a process group if this process dies, even by SIGKILL, while this object exists. It owns a
// shell that reads the group's id from a pipe, and then waits for the pipe to close. It is made
// before the group is, so that there is no moment at which a death would leave the group running.
class OrphanKiller {
 public:
  OrphanKiller();
  OrphanKiller(const OrphanKiller&) = delete;
  OrphanKiller& operator=(const OrphanKiller&) = delete;

  // Ends the shell, and leaves the group running.
  ~OrphanKiller();

  // Returns the descriptor to which the group's leader must write its id, as a line of text.
  int id_pipe() const { return pipe_.writer; }

 private:
  Pipe pipe_;
  pid_t shell_ = -1;
};

struct ChildOptions {
  std::vector<std::string> command;

  // Changes to this process's environment. An empty value removes the variable.
  std::map<std::string, std::string> environment;

  // The descriptors that become the child's standard output and standard error.
  int output;
  int errors;
};

// Owns a child process and the process group that it leads. The whole group is killed when this
// object is destroyed or this process dies. Any thread may call the const methods.
//
// Only the destructor reaps the child. Until then its id cannot pass to another process, so a
// signal to the group never reaches an unrelated one.
class ChildProcess {
 public:
  // Starts a program with an empty standard input and no blocked signals, and throws if the program
  // cannot be run. The child is also killed when the calling thread ends.
  explicit ChildProcess(const ChildOptions& options);

  // Starts a program in any way that spawn_process can, and throws if it cannot be run.
  explicit ChildProcess(SpawnOptions options);

  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Sends a signal to the whole group.
  void signal(int number) const;

  // Returns the child's status in the form that waitpid gives, or nothing if it has not yet ended.
  std::optional<int> status() const;

  // Waits for the child to end and returns its status. Returns nothing, with errno set, if the
  // status is lost, as it is when this process ignores SIGCHLD.
  std::optional<int> wait() const;

  // Returns whether a signal such as SIGSTOP has suspended the child.
  bool is_stopped() const;

  pid_t id() const { return id_; }

 private:
  std::optional<OrphanKiller> orphan_killer_;
  pid_t id_;
};

}  // namespace flotilla
