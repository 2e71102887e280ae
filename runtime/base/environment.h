#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {

// The variable's value. An empty variable counts as unset.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

// Throws kConfiguration, with `name` as what was given, if it is not one.
inline int whole_number_within(std::string_view name, std::string_view text, int low, int high) {
  const std::optional<int> number = parse_number<int>(trim(text));
  if (number && *number >= low && *number <= high) return *number;
  fail(ErrorCode::kConfiguration, "{} is {}; it must be a whole number from {} to {}", name,
       quote(text), low, high);
}

}  // namespace flotilla
