#pragma once

#include <deque>

#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {

// A job of two servers, whose processes are started one by one with only variables to give them
// roles. "s1" is server 1 and "t0" is trainer 0. After a dash a name may have anything.
class ByHand : public CommandTest {
 protected:
  ByHand() { folder_.write("rows", libsvm_rows(1000)); }

  std::string endpoint(int server) const;

  // One that is running already is left as it is.
  Process& start(const std::string& name, const std::string& options, Environment environment = {});
  void start_all(const std::string& options);

  // Waits for one, or for all that are left.
  void expect_exit(const std::string& name, int code, const std::string& words);
  void expect_exits(int code, const std::string& words = "");

  // Kills one at once.
  void crash(const std::string& name) { processes_.erase(name); }

  int trainers_ = 2;
  std::string model_ = "lr";
  Environment common_;
  std::deque<ReservedPort> ports_{2};
  std::map<std::string, Process> processes_;
};

// Options for a job that would run for days.
inline std::string endless(const std::string& more = "") {
  return "--data rows --epochs 1000000000 " + more;
}

}  // namespace flotilla
