#include "flotilla/trainer/data/text/pipe_command.h"

#include <sys/wait.h>

#include <csignal>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

PipeCommand::PipeCommand(std::string command, std::string path, int input,
                         const std::stop_token& stop)
    : command_(std::move(command)),
      path_(std::move(path)),
      output_(path_),
      // In a session of its own, the command cannot wait for input from a terminal.
      bash_(
          SpawnOptions{.command = {"bash", "-o", "pipefail", "-c", command_, "pipe command", path_},
                       .input = input,
                       .output = output_.writer,
                       .new_session = true,
                       .unblock_signals = true,
                       .restore_sigpipe = true}),
      on_stop_(stop, [this] { bash_.signal(SIGKILL); }) {
  output_.close_writer();
}

void PipeCommand::expect_success() const {
  const std::optional<int> status = bash_.wait();
  if (!status) fail_io("cannot wait for the pipe command", command_);
  const bool exited = WIFEXITED(*status);
  const int number = exited ? WEXITSTATUS(*status) : WTERMSIG(*status);
  // A stage of a pipeline has not failed if a later stage, such as head, stopped reading from it.
  if (exited && (number == 0 || number == 128 + SIGPIPE)) return;
  fail(ErrorCode::kBadData, "the pipe command {} failed on {}, with {} {}", quote(command_),
       quote(path_), exited ? "exit status" : "signal", number);
}

}  // namespace flotilla
