#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "flotilla/runtime/os/orphan_killer.h"

namespace flotilla {

// A running pipe command: see DataFiles. It is killed, with all that it started, when this is
// destroyed, a stop is requested, or this process dies.
class PipeCommand {
 public:
  // It reads from the descriptor `input`.
  PipeCommand(std::string command, std::string path, int input, const std::stop_token& stop);
  PipeCommand(const PipeCommand&) = delete;
  PipeCommand& operator=(const PipeCommand&) = delete;
  ~PipeCommand();

  int output() const { return output_; }

  // Waits for it to exit, and throws if it failed. Call it when its output has ended.
  void expect_success() const;

 private:
  std::string command_;
  std::string path_;
  pid_t id_ = -1;
  int output_ = -1;
  std::optional<OrphanKiller> orphan_killer_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace flotilla
