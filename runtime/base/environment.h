#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {

// Returns the value of an environment variable. An empty variable counts as unset.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

// Parses `text` as a whole number from `low` to `high`, or throws kConfiguration. `name` is the
// option or variable that gave the text, for the message.
inline int whole_number_within(std::string_view name, std::string_view text, int low, int high) {
  const std::optional<int> number = parse_number<int>(trim(text));
  if (number && *number >= low && *number <= high) return *number;
  fail(ErrorCode::kConfiguration, "{} is {}; it must be a whole number from {} to {}", name,
       quote(text), low, high);
}

}  // namespace flotilla
