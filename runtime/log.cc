#include "flotilla/runtime/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>

#include "flotilla/runtime/environment.h"
#include "flotilla/runtime/fail.h"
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

}  // namespace

void set_log_level(std::string_view level) {
  logger().set_level(parse_level(level, "the log level"));
}

bool log_enabled(LogLevel level) {
  return logger().should_log(kLevels.at(static_cast<size_t>(level)));
}

void write_log(LogLevel level, std::string_view line) {
  logger().log(kLevels.at(static_cast<size_t>(level)), line);
}

}  // namespace flotilla
