// Short cuts past cell_values.h, for the cells that most data is made of. They give what it gives,
// or else false.
#pragma once

#include <cstring>
#include <string_view>

#include "flotilla/runtime/base/hash.h"

namespace flotilla {

// As parse_measurement, for a count.
inline bool read_plain_count(std::string_view text, double& value) {
  constexpr size_t kExactDigits = 15;
  if (text.empty() || text.size() > kExactDigits) return false;
  int64_t count = 0;
  for (const char c : text) {
    if (c < '0' || c > '9') return false;
    count = count * 10 + (c - '0');
  }
  value = static_cast<double>(count);
  return true;
}

// As hash_category, for ASCII that is too long to be a mark of a missing value, and has no ".0".
inline bool hash_plain_category(std::string_view text, uint64_t column_hash, int64_t& id) {
  const auto is_ascii = [&]<typename Word>(Word front) {
    Word back = 0;
    std::memcpy(&front, &text.front(), sizeof front);
    std::memcpy(&back, &text[text.size() - sizeof back], sizeof back);
    return ((front | back) & 0x8080808080808080) == 0;
  };
  if (text.size() <= 4 || text.size() > 16 || text[text.size() - 2] == '.' ||
      !(text.size() <= 8 ? is_ascii(uint32_t{}) : is_ascii(uint64_t{})))
    return false;
  id = static_cast<int64_t>(hash_text(text, column_hash));
  return true;
}

}  // namespace flotilla
