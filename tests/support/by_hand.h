#pragma once

#include <deque>

#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {

// A fixture for a job of two servers that has no launcher. A test starts each process itself, and
// only environment variables give the process its role. The fixture owns the processes, and kills
// those that are left when the test ends. Only the test's own thread may use it.
//
// A process's name gives its role: "s1" is server 1, and "t0" is trainer 0. Anything after a dash
// is ignored, so "t0-again" is a second process for trainer 0.
class ByHand : public CommandTest {
 protected:
  ByHand() { folder_.write("rows", libsvm_rows(1000)); }

  // Returns the host and port on which a server listens.
  std::string endpoint(int server) const;

  // Starts `flotilla train` with these extra options. If a process already has this name, that
  // process is returned and nothing is started.
  Process& start(const std::string& name, const std::string& options, Environment environment = {});

  // Starts every server and trainer that has not been started.
  void start_all(const std::string& options);

  // Waits for a process to exit, and checks its exit code and that its stderr contains `words`.
  void expect_exit(const std::string& name, int code, const std::string& words);

  // Calls expect_exit for every process that is left.
  void expect_exits(int code, const std::string& words = "");

  // Kills a process at once, with no chance to clean up.
  void crash(const std::string& name) { processes_.erase(name); }

  int trainers_ = 2;
  std::string model_ = "lr";
  Environment common_;  // The variables that every process gets.
  std::deque<ReservedPort> ports_{2};
  std::map<std::string, Process> processes_;
};

// Returns the options of a job that would run for days, followed by `more`.
inline std::string endless(const std::string& more = "") {
  return "--data rows --epochs 1000000000 " + more;
}

}  // namespace flotilla
