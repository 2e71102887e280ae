// What the command writes: results on standard output, and errors about its use.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "flotilla/runtime/error.h"

namespace flotilla::cli {

// Throws kIo if the text cannot be written, as on a full disk.
void print_result(std::string_view text);

// Writes the error's message to standard error, after the command's name.
void print_error(const std::exception& error);

// Throws kConfiguration, for which the command exits with code 2.
template <typename... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kConfiguration, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace flotilla::cli
