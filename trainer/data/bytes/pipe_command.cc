#include "flotilla/trainer/data/bytes/pipe_command.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <regex>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/os/background_thread.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

constexpr int kMillisecondsBetweenChecks = 50;
constexpr size_t kLongestErrorLine = 1 << 16;

// Bash quotes the command after a syntax error, and lists its stages when a signal ends one.
std::string_view without_command_text(std::string_view line) {
  static const std::regex kBeforeQuotation(
      R"(^(pipe command: (-c: )?line \d+: (?=`)|(pipe command: line \d+:)? +\d+ (?=[A-Z])\w+))");
  constexpr size_t kLongestPrefix = 80;
  const std::string start(line.substr(0, kLongestPrefix));
  std::smatch match;
  return std::regex_search(start, match, kBeforeQuotation) ? line.substr(0, match.length()) : line;
}

// Passes a stream on to standard error in whole lines, since a secret could straddle two reads.
class ErrorForwarder {
 public:
  // A command may print the query of the URL that it reads without the rest of the URL.
  explicit ErrorForwarder(const std::string& path) {
    const size_t query = path.find('?');
    if (is_url(path) && query != std::string::npos) query_ = path.substr(query);
  }

  // Passes on a last line that has no ending.
  void finish() { forward(std::exchange(unfinished_, {})); }

  // Returns false at the end of the stream.
  bool forward_from(int descriptor) {
    std::array<char, kLongestErrorLine> buffer;
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count <= 0) return false;
    unfinished_.append(buffer.data(), count);
    const size_t finished = unfinished_.size() > kLongestErrorLine
                                ? unfinished_.size()
                                : unfinished_.find_last_of("\r\n") + 1;
    forward(unfinished_.substr(0, finished));
    unfinished_.erase(0, finished);
    return true;
  }

 private:
  void forward(const std::string& text) const {
    std::vector<std::string> lines = absl::StrSplit(text, '\n');
    for (std::string& line : lines) line.resize(without_command_text(line).size());
    const std::string shown = absl::StrReplaceAll(join(lines, "\n"), {{query_, "?***"}});
    write_to_standard_error(without_secrets(shown));
  }

  std::string query_;
  std::string unfinished_;
};

bool has_ended_the_job(const Cancellation& cancellation) try {
  cancellation.check();
  return false;
} catch (const Error&) {
  return true;
}

}  // namespace

PipeCommand::PipeCommand(const std::string& command, std::string path, int input,
                         const std::stop_token& stop)
    : path_(std::move(path)),
      output_(path_),
      errors_(path_),
      wake_(path_),
      // In a session of its own, the command cannot wait for input from a terminal.
      bash_(
          SpawnOptions{.command = {"bash", "-o", "pipefail", "-c", command, "pipe command", path_},
                       .input = input,
                       .output = output_.writer,
                       .errors = errors_.writer,
                       .new_session = true,
                       .unblock_signals = true,
                       .restore_sigpipe = true}),
      on_stop_(stop, [this] { bash_.signal(SIGKILL); }) {
  output_.close_writer();
  errors_.close_writer();
  watcher_ = start_in_background([this](const std::stop_token& end) { watch(end); });
}

void PipeCommand::expect_success() {
  const std::optional<int> status = bash_.wait();
  if (!status) fail_io("cannot wait for the pipe command on", path_);
  watcher_ = {};  // The command's own words come before any error of ours.
  if (cancellation_) cancellation_->check();
  const bool exited = WIFEXITED(*status);
  const int number = exited ? WEXITSTATUS(*status) : WTERMSIG(*status);
  // A stage of a pipeline has not failed if a later stage, such as head, stopped reading from it.
  if (exited && (number == 0 || number == 128 + SIGPIPE)) return;
  fail(ErrorCode::kBadData, "the pipe command failed on {}, with {} {}", quote(path_),
       exited ? "exit status" : "signal", number);
}

void PipeCommand::watch(const std::stop_token& stop) const {
  const std::stop_callback wake(stop, [this] { std::ignore = write(wake_.writer, "", 1); });
  std::array<pollfd, 2> watched = {{{errors_.reader, POLLIN, 0}, {wake_.reader, POLLIN, 0}}};
  auto& [errors, woken] = watched;
  // One read empties the pipe, so the round that sees the stop also takes the last words.
  ErrorForwarder forwarder(path_);
  while (woken.revents == 0) {
    poll(watched.data(), watched.size(), kMillisecondsBetweenChecks);
    if (errors.revents != 0 && !forwarder.forward_from(errors.fd)) errors.fd = -1;
    if (cancellation_ && has_ended_the_job(*cancellation_)) bash_.signal(SIGKILL);
  }
  forwarder.finish();
}

}  // namespace flotilla
