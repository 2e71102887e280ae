#include "flotilla/runtime/base/fail.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace flotilla {

void format_and_throw(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

void fail_io(std::string_view action, std::string_view path) {
  const std::string reason = std::generic_category().message(errno);
  fail(ErrorCode::kIo, "{} {}: {}", action, quote(path), reason);
}

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  // Quotes and backslashes stay as they were, so that text can be passed on and escaped again.
  std::string plain;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '\\' || quoted[i + 1] == '"')) ++i;
    plain += quoted[i];
  }
  return plain;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("'{}{}'", printable(text.substr(0, kLongest)),
                     text.size() > kLongest ? "..." : "");
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

}  // namespace flotilla
