#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace flotilla {

enum class LogLevel { kTrace, kDebug, kInfo, kWarning, kError, kOff };

bool log_enabled(LogLevel level);
void write_log(LogLevel level, std::string_view line);

// For a terminal: shows this under the log until it is replaced. An empty text removes it. Each
// time, the bytes from kStatusStart to the next carriage return are written.
inline constexpr std::string_view kStatusStart = "\x1b[K";
void set_status_line(std::string text);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (log_enabled(level)) write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace flotilla
