// Converts the text of one cell to a number or an id. An error quotes the text and gives the cause,
// and the caller adds the file, line and column.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "flotilla/runtime/base/hash.h"

namespace flotilla {

// Returns whether the text is empty or spells a missing value, as ?, NA and null do.
bool is_missing(std::string_view text);

// Parses a finite number within float32's range, and throws on any other text.
double parse_value(std::string_view text);

// Parses a cell of a numeric column. It accepts what parse_value does, gives NaN for a missing
// value, and gives 1 and 0 for true and false.
double parse_measurement(std::string_view text);

// Parses a 64-bit id, which may be written as signed or as unsigned. If the text has a decimal
// point, the error ends with `advice_on_fractions`.
int64_t parse_id(std::string_view text, std::string_view advice_on_fractions = "");

// Returns the id of a category. Saved models depend on these ids, so they must never change.
int64_t hash_category(std::string_view text, uint64_t column_hash);

// Throws unless the text is valid UTF-8.
void expect_utf8(std::string_view text);

// A fast path for parse_measurement, for a short run of digits. It sets `value` to what that
// function gives, or returns false if the text needs that function.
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

// A fast path for hash_category, for ASCII text that is too long to spell a missing value and does
// not end in ".0". It sets `id` to what that function gives, or returns false for other text.
inline bool hash_plain_category(std::string_view text, uint64_t column_hash, int64_t& id) {
  // The first and the last word may overlap, and together cover the text.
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
