#pragma once

#include <random>
#include <string>
#include <string_view>

namespace flotilla {

// Returns text of `usual` characters, with about one `rare` character among them.
inline std::string random_text(std::mt19937& random, size_t length, std::string_view usual,
                               std::string_view rare) {
  std::string text(length, ' ');
  for (char& c : text) {
    const std::string_view from = random() % (length + 2) == 0 ? rare : usual;
    c = from[random() % from.size()];
  }
  return text;
}

}  // namespace flotilla
