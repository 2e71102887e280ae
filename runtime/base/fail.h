// Building and throwing errors.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "flotilla/runtime/error.h"

namespace flotilla {

// Does the work of `fail` and `fail_argument`. They have many callers, so their templates only
// check the format and gather the arguments.
[[noreturn, gnu::cold]] void format_and_throw(ErrorCode code, fmt::string_view format,
                                              fmt::format_args args);

// Throws an Error with this code and a formatted message.
template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  format_and_throw(code, format, fmt::make_format_args(args...));
}

// Throws an Error with the code kInvalidArgument.
template <typename... Args>
[[noreturn]] void fail_argument(fmt::format_string<Args...> format, Args&&... args) {
  format_and_throw(ErrorCode::kInvalidArgument, format, fmt::make_format_args(args...));
}

// Throws kIo with `action` ("cannot read"), the path and the text of errno.
[[noreturn]] void fail_io(std::string_view action, std::string_view path);

// Returns the text with "***" for the user and password, and for the query, of each URL in it. A
// signed URL keeps its secret in one of those. `quote` does this too.
std::string without_secrets(std::string_view text);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace flotilla
