#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/runtime/os/orphan_killer.h"

namespace flotilla {

struct ChildOptions {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  // Changes to ours. An empty value unsets.
  int output;                                      // Descriptors for its standard streams.
  int errors;
};

// A process, in a group of its own, that dies with the thread that started it. The whole group dies
// with this object or this process.
class ChildProcess {
 public:
  // Throws if the program cannot be run.
  explicit ChildProcess(const ChildOptions& options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Signals the whole group.
  void signal(int number) const;

  // Its status as waitpid gives it, once the process has ended.
  std::optional<int> status() const;

  // As by SIGSTOP.
  bool is_stopped() const;

  pid_t id() const { return id_; }

 private:
  pid_t id_ = -1;
  std::optional<OrphanKiller> orphan_killer_;
};

// Both ends are closed on exec.
struct Pipe {
  Pipe();
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  void close_writer();

  int reader = -1;
  int writer = -1;
};

}  // namespace flotilla
