// The log, on standard error. Any thread may call these functions.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace flotilla {

enum class LogLevel { kTrace, kDebug, kInfo, kWarning, kError, kOff };

bool log_enabled(LogLevel level);

// Does the work of `log`, whose template only checks the format and gathers the arguments.
void format_and_log(LogLevel level, fmt::string_view format, fmt::format_args args);

// Each time that the status line is drawn, its bytes run from this text to the next carriage
// return.
inline constexpr std::string_view kStatusStart = "\x1b[K";

// Shows `text` under the log on a terminal until it is replaced. An empty text removes it.
void set_status_line(std::string text);

// Writes the text as it is. Here and in the log, what standard error does not take is dropped: a
// job must not end because nobody reads it any more.
void write_to_standard_error(std::string_view text);

// Writes one line, if the level is enabled.
template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (log_enabled(level)) format_and_log(level, format, fmt::make_format_args(args...));
}

}  // namespace flotilla
