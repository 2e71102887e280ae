#include "flotilla/runtime/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/log_level.h"

namespace flotilla {
namespace {

// In the order of LogLevel.
constexpr std::array<std::string_view, 6> kNames = {"trace",   "debug", "info",
                                                    "warning", "error", "off"};
constexpr std::array kLevels = {spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                                spdlog::level::warn,  spdlog::level::err,   spdlog::level::off};

spdlog::level::level_enum parse_level(std::string_view name, std::string_view source) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    fail(ErrorCode::kConfiguration, "{} is {}; it must be one of {}", source, quote(name),
         join({kNames.begin(), kNames.end()}));
  }
  return kLevels.at(found - kNames.begin());
}

// A logger of our own, so that a host program's use of spdlog is left alone.
spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("flotilla", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%H:%M:%S.%e %l: %v");
    made.set_level(
        parse_level(environment("FLOTILLA_LOG_LEVEL").value_or("info"), "FLOTILLA_LOG_LEVEL"));
    return made;
  }();
  return instance;
}

struct Status {
  std::mutex mutex;
  std::string text;
};

Status& status() {
  static Status instance;
  return instance;
}

// Wrapping is off while it is written, so that it stays one line in a narrow window.
void draw_status(std::string_view text) {
  std::fputs(fmt::format("{}\x1b[?7l{}\x1b[?7h\r", kStatusStart, text).c_str(), stderr);
}

}  // namespace

void set_log_level(std::string_view level) {
  logger().set_level(parse_level(level, "the log level"));
}

bool log_enabled(LogLevel level) {
  return logger().should_log(kLevels.at(static_cast<size_t>(level)));
}

void write_log(LogLevel level, std::string_view line) {
  const std::lock_guard lock(status().mutex);
  if (!status().text.empty()) draw_status("");
  logger().log(kLevels.at(static_cast<size_t>(level)), line);
  if (!status().text.empty()) draw_status(status().text);
}

void set_status_line(std::string text) {
  const std::lock_guard lock(status().mutex);
  if (text != status().text) draw_status(text);
  status().text = std::move(text);
}

}  // namespace flotilla
