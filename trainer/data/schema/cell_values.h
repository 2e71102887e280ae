// Converts the text of one cell to a number or an id. An error quotes the text and gives the cause,
// and the caller adds the file, line and column.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "flotilla/trainer/data/schema/cell.h"

namespace flotilla {

// Removes the spaces at both ends, including the no-break and thin spaces that spreadsheets write.
std::string_view trim_all_spaces(std::string_view text);

// Returns a cell's value as a CSV file would spell it.
std::string text_of(const Cell& cell);

// Returns whether the text is empty or spells a missing value, as ?, NA and null do.
bool is_missing(std::string_view text);

// Parses a finite number within float32's range, and throws on any other text.
double parse_value(std::string_view text);

// Parses a cell of a numeric column. It accepts what parse_value does, gives NaN for a missing
// value, 1 and 0 for true and false, and the seconds since 1970 for a date or a time.
double parse_measurement(std::string_view text);

// Parses a 64-bit id, which may be written as signed or as unsigned. If the text has a decimal
// point, the error ends with `advice_on_fractions`.
int64_t parse_id(std::string_view text, std::string_view advice_on_fractions = "");

// Turns the spellings of a category into the one that is hashed, such as 7 for 7.0. Saved models
// depend on the results, so those for a version of the schema must never change.
class CategorySpelling {
 public:
  // The two texts are those of the schema's column.
  explicit CategorySpelling(int version, std::string true_text = "", std::string false_text = "");

  // Returns an empty text for a missing value. The result is valid for as long as `text` is, and
  // until the next call. Throws unless the text is UTF-8.
  std::string_view of(std::string_view text);

 private:
  std::string_view of_time(std::string_view text);
  std::string_view of_exponent_form(std::string_view text);

  int version_;
  std::string true_text_;
  std::string false_text_;
  std::string respelt_;
};

// Throws unless the text is valid UTF-8.
void expect_utf8(std::string_view text);

// A fast path for parse_measurement, for a short run of digits. It sets `value` to what that
// function gives, or returns false if the text needs that function.
inline bool read_plain_count(std::string_view text, double& value) {
  constexpr size_t kExactDigits = 15;
  if (text.empty() || text.size() > kExactDigits) return false;
  if (text.size() <= 3) {
    // A loop's end could not be predicted. The first, middle and last digits cover such a text.
    static constexpr std::array<unsigned, 4> kFirstWorth = {0, 0, 10, 100};
    static constexpr std::array<unsigned, 4> kMiddleWorth = {0, 0, 0, 10};
    const auto digit = [&](size_t at) { return static_cast<unsigned>(text[at] - '0'); };
    const unsigned first = digit(0);
    const unsigned middle = digit(text.size() / 2);
    const unsigned last = digit(text.size() - 1);
    if (std::max({first, middle, last}) > 9) return false;
    value = first * kFirstWorth[text.size()] + middle * kMiddleWorth[text.size()] + last;
    return true;
  }
  int64_t count = 0;
  for (const char c : text) {
    if (c < '0' || c > '9') return false;
    count = count * 10 + (c - '0');
  }
  value = static_cast<double>(count);
  return true;
}

// Tells the usual category, which CategorySpelling leaves as it is: ASCII text with no
// full stop or exponent, that is too long to spell a missing value or true, and too short for a
// timestamp.
inline bool is_plain_category(std::string_view text) {
  // The first and the last word may overlap, and together cover the text.
  const auto is_plain = [&]<typename Word>(Word front) {
    constexpr Word kOnes = static_cast<Word>(0x0101010101010101);
    Word back = 0;
    std::memcpy(&front, &text.front(), sizeof front);
    std::memcpy(&back, &text[text.size() - sizeof back], sizeof back);
    // A byte's high bit ends up set if the byte is not ASCII, or is a full stop.
    const auto flags = [](Word word) { return word | ((word ^ (kOnes * '.')) - kOnes); };
    return ((flags(front) | flags(back)) & (kOnes * 0x80)) == 0;
  };
  return text.size() > 4 && text.size() <= 16 && text.front() > ' ' && text.back() > ' ' &&
         (text.size() != 5 || (text.front() | ' ') != 'f') && text[text.size() - 3] != '+' &&
         (text.size() <= 8 ? is_plain(uint32_t{}) : is_plain(uint64_t{}));
}

}  // namespace flotilla
