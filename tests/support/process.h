// Runs the built programs as a user would.
#pragma once

#include "flotilla/runtime/os/child_process.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {

using Arguments = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

// Returns the path of a built program. It lies beside the tests, even if they have been moved.
std::string built_program(const std::string& name = "flotilla");

struct Outcome {
  int code;  // The exit code, or 128 plus the number of the signal that ended the process.
  std::string output;
  std::string errors;
};

// Polls until `holds` returns true, and throws after two minutes.
void wait_until(const std::string& what, const std::function<bool()>& holds);

// Owns a running program, and collects its standard output and standard error in files.
class Process {
 public:
  // The program runs in `folder`, and is killed when this object is destroyed.
  Process(const TempFolder& folder, const Arguments& command, const Environment& environment = {});

  std::string log() const { return read_file(streams_ / "errors"); }
  void wait_for_log(const std::string& words) const;
  pid_t id() const { return child_->id(); }
  bool is_running() const { return !child_->status(); }
  void signal(int number) const { child_->signal(number); }
  Outcome wait();

 private:
  TempFolder streams_;
  std::unique_ptr<ChildProcess> child_;
};

// Returns whether a process of this id exists and has not ended.
bool is_alive(pid_t id);

// Returns the id of a launcher's newest process of this name, such as "server 1". The launcher must
// log at the debug level.
pid_t member_id(const Process& launcher, const std::string& name);

// Returns the flotilla command with these arguments, which are split at spaces.
Arguments flotilla_command(const std::string& words);

// A fixture that runs the flotilla command in a temporary folder.
class CommandTest : public ::testing::Test {
 protected:
  Outcome run(const std::string& words, const Environment& environment = {}) const;

  // Expects exit code 0, and returns the standard output.
  std::string succeed(const std::string& words) const;

  void expect_failure(int code, const std::string& message, const std::string& words,
                      const Environment& environment = {}) const;

  // Links the folder of this name under FLOTILLA_TEST_DATA into `folder_`, if that is set.
  bool link_real_data(const std::string& name) const;

  TempFolder folder_;
};

inline constexpr const char* kNoRealData =
    "FLOTILLA_TEST_DATA does not name the real data's folder";

// Returns `rows` lines in the libsvm format, which a linear model can learn.
std::string libsvm_rows(int rows, uint64_t seed = 0);

}  // namespace flotilla
