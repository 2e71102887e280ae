#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/os/child_process.h"

namespace flotilla {

// Runs DataFiles::pipe_command on one file, and owns the process. The command is killed, with every
// process that it started, when this object is destroyed, a stop is requested, the thread's job is
// cancelled, or this process dies. One thread uses the object, but any thread may request the stop.
//
// The command's text may hold a secret, so no message shows it. What the command writes to standard
// error is passed on without the secrets of any URL.
class PipeCommand {
 public:
  // The command gets `path` as $1, and the descriptor `input` as its standard input.
  PipeCommand(const std::string& command, std::string path, int input, const std::stop_token& stop);

  // Returns the descriptor from which to read the command's output. This object closes it.
  int output() const { return output_.reader; }

  // Waits for the command to exit, and throws if it failed. Call this once its output has ended.
  void expect_success();

 private:
  void watch(const std::stop_token& stop) const;

  std::string path_;
  std::shared_ptr<const Cancellation> cancellation_ = Cancellation::of_this_thread();
  Pipe output_;
  Pipe errors_;
  Pipe wake_;  // A byte in it ends the watcher.
  ChildProcess bash_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::jthread watcher_;
};

}  // namespace flotilla
