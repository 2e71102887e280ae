#include "flotilla/runtime/base/fail.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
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

std::string without_secrets(std::string_view text) {
  constexpr std::string_view kSeparator = "://";
  constexpr size_t kNone = std::string_view::npos;
  std::string safe;
  for (size_t at = 0; (at = text.find(kSeparator)) != kNone;) {
    safe += text.substr(0, at + kSeparator.size());
    text.remove_prefix(at + kSeparator.size());
    const std::string_view url = text.substr(0, text.find_first_of(" \t\r\n"));
    text.remove_prefix(url.size());
    std::string_view place = url.substr(0, url.find_first_of("?#"));
    const bool has_query = place.size() != url.size();
    // A password may have a slash in it, but then its colon comes first.
    const size_t user_end = place.rfind('@');
    if (user_end != kNone && place.find_first_of(":@") < place.find('/')) {
      safe += "***";
      place.remove_prefix(user_end);
    }
    (safe += place) += has_query ? "?***" : "";
  }
  return safe += text;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  const std::string safe = without_secrets(text);
  return fmt::format("'{}{}'", printable(std::string_view(safe).substr(0, kLongest)),
                     safe.size() > kLongest ? "..." : "");
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

}  // namespace flotilla
