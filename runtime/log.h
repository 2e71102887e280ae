#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace flotilla {

enum class LogLevel { kTrace, kDebug, kInfo, kWarning, kError, kOff };

bool log_enabled(LogLevel level);
void write_log(LogLevel level, std::string_view line);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (log_enabled(level)) write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace flotilla
