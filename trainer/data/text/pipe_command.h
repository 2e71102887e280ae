#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "flotilla/runtime/os/child_process.h"

namespace flotilla {

// Runs DataFiles::pipe_command on one file, and owns the process. The command is killed, with every
// process that it started, when this object is destroyed, a stop is requested, or this process
// dies. One thread uses the object, but any thread may request the stop.
class PipeCommand {
 public:
  // The command gets `path` as $1, and the descriptor `input` as its standard input.
  PipeCommand(std::string command, std::string path, int input, const std::stop_token& stop);

  // Returns the descriptor from which to read the command's output. This object closes it.
  int output() const { return output_.reader; }

  // Waits for the command to exit, and throws if it failed. Call this once its output has ended.
  void expect_success() const;

 private:
  std::string command_;
  std::string path_;
  Pipe output_;
  ChildProcess bash_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace flotilla
