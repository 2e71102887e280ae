// Building and throwing errors.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "flotilla/runtime/error.h"

namespace flotilla {

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail_argument(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Throws kIo with `action` ("cannot read"), the path and the text of errno.
[[noreturn]] void fail_io(std::string_view action, std::string_view path);

// Text from outside, fit for a message: control characters and broken UTF-8 are escaped.
std::string printable(std::string_view text);

// The same in quotes, cut short if it is long.
std::string quote(std::string_view text);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace flotilla
