#include "flotilla/runtime/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>

#include <csignal>
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/log_level.h"

namespace flotilla {
namespace {

// Both arrays are in the order of LogLevel.
constexpr std::array<std::string_view, 6> kLevelNames = {"trace",   "debug", "info",
                                                         "warning", "error", "off"};
constexpr std::array kSpdlogLevels = {spdlog::level::trace, spdlog::level::debug,
                                      spdlog::level::info,  spdlog::level::warn,
                                      spdlog::level::err,   spdlog::level::off};

spdlog::level::level_enum parse_level(std::string_view name, std::string_view source) {
  const auto* found = std::ranges::find(kLevelNames, name);
  if (found == kLevelNames.end()) {
    fail(ErrorCode::kConfiguration, "{} is {}; it must be one of {}", source, quote(name),
         join({kLevelNames.begin(), kLevelNames.end()}));
  }
  return kSpdlogLevels.at(found - kLevelNames.begin());
}

// While it lives, a write of this thread's to a pipe with no reader fails, and raises no SIGPIPE.
class BrokenPipeGuard {
 public:
  BrokenPipeGuard() {
    sigemptyset(&broken_pipe_);
    sigaddset(&broken_pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe_, &blocked_before_);
  }
  BrokenPipeGuard(const BrokenPipeGuard&) = delete;
  BrokenPipeGuard& operator=(const BrokenPipeGuard&) = delete;
  ~BrokenPipeGuard() {
    const timespec at_once = {};
    sigtimedwait(&broken_pipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &blocked_before_, nullptr);
  }

 private:
  sigset_t broken_pipe_ = {};
  sigset_t blocked_before_ = {};
};

// The library has a logger of its own, so that it leaves a host program's use of spdlog alone.
spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("flotilla", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%H:%M:%S.%e %l: %v");
    made.set_error_handler([](const std::string& /*failure*/) {});
    made.set_level(
        parse_level(environment("FLOTILLA_LOG_LEVEL").value_or("info"), "FLOTILLA_LOG_LEVEL"));
    return made;
  }();
  return instance;
}

// The line that a terminal shows under the log. Its mutex also keeps the writes of a log line and
// of the status line from mixing.
struct StatusLine {
  Mutex mutex;
  std::string text ABSL_GUARDED_BY(mutex);
};

StatusLine& status_line() {
  static StatusLine instance;
  return instance;
}

// Turns the terminal's wrapping off while it writes, so that the text stays one line in a narrow
// window.
void draw_status_line(std::string_view text) {
  write_to_standard_error(fmt::format("{}\x1b[?7l{}\x1b[?7h\r", kStatusStart, text));
}

}  // namespace

void set_log_level(std::string_view level) {
  logger().set_level(parse_level(level, "the log level"));
}

bool log_enabled(LogLevel level) {
  return logger().should_log(kSpdlogLevels.at(static_cast<size_t>(level)));
}

void write_to_standard_error(std::string_view text) {
  const BrokenPipeGuard guard;
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void format_and_log(LogLevel level, fmt::string_view format, fmt::format_args args) {
  const std::string line = fmt::vformat(format, args);
  StatusLine& status = status_line();
  const MutexLock lock(status.mutex);
  const BrokenPipeGuard guard;
  if (!status.text.empty()) draw_status_line("");
  logger().log(kSpdlogLevels.at(static_cast<size_t>(level)), std::string_view(line));
  if (!status.text.empty()) draw_status_line(status.text);
}

void set_status_line(std::string text) {
  StatusLine& status = status_line();
  const MutexLock lock(status.mutex);
  if (text != status.text) draw_status_line(text);
  status.text = std::move(text);
}

}  // namespace flotilla
