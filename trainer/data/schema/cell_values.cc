#include "flotilla/trainer/data/schema/cell_values.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/stubs/common.h>
#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <utf8_validity.h>
#endif

#include <absl/time/time.h>
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

bool equals_ignoring_case(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, absl::ascii_tolower);
}

bool fits_float32(std::optional<double> value) { return value && std::abs(*value) <= FLT_MAX; }

// The no-break space, the narrow one, the thin space and the figure space.
constexpr std::array<std::string_view, 4> kWideSpaces = {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89",
                                                         "\xE2\x80\x87"};

// Parses a number whose digits are grouped in threes by spaces, as in 4 887.5.
std::optional<double> parse_grouped_number(std::string_view text) {
  std::string digits;
  size_t group = 0;  // The digits since the start or the last space.
  bool is_grouped = false;
  if (text.starts_with('-')) digits += std::exchange(text, text.substr(1)).front();
  while (!text.empty() && text.front() != '.') {
    if (absl::ascii_isdigit(text.front())) {
      digits += std::exchange(text, text.substr(1)).front();
      ++group;
      continue;
    }
    const auto* space =
        std::ranges::find_if(kWideSpaces, [&](auto wide) { return text.starts_with(wide); });
    if (space == kWideSpaces.end() || group == 0 || group > 3 || (is_grouped && group != 3))
      return std::nullopt;
    text.remove_prefix(space->size());
    is_grouped = true;
    group = 0;
  }
  if (is_grouped && group != 3) return std::nullopt;
  return parse_number<double>(digits += text);
}

// Parses a date, or a date and a time as ISO 8601 spells them. The zone is UTC unless it is given.
std::optional<absl::Time> parse_timestamp(std::string_view text) {
  constexpr size_t kDateSize = 10;
  constexpr size_t kLongest = 40;
  if (text.size() < kDateSize || text.size() > kLongest || text[4] != '-' || text[7] != '-' ||
      !absl::ascii_isdigit(text.front()))
    return std::nullopt;
  std::string spelt(text);
  if (spelt.size() == kDateSize) spelt += " 00:00:00";
  if (spelt[kDateSize] == 'T') spelt[kDateSize] = ' ';
  for (const char* format : {"%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S%Ez"}) {
    if (absl::Time time; absl::ParseTime(format, spelt, &time, nullptr)) return time;
  }
  return std::nullopt;
}

// Data frames write whole numbers like 7.0 once their column has a missing value, NumPy prints 7.,
// and a decimal column has 7.00.
std::string_view without_zero_fraction(std::string_view text, int version) {
  const size_t point = text.find_last_not_of('0');
  if (point == std::string_view::npos || text[point] != '.') return text;
  if (version == 0 && point + 2 != text.size()) return text;
  return parse_number<int64_t>(text.substr(0, point)) ? text.substr(0, point) : text;
}

}  // namespace

std::string_view trim_all_spaces(std::string_view text) {
  for (size_t before = SIZE_MAX; text.size() != before;) {
    text = trim(text);
    before = text.size();
    if (text.empty() || absl::ascii_isascii(text.front() | text.back())) break;
    for (const std::string_view space : kWideSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string text_of(const Cell& cell) {
  if (cell.is_text()) return std::string(cell.text);
  if (cell.kind == Cell::Kind::kVectorSize) return fmt::format("size:{}", cell.as<int64_t>());
  if (cell.kind == Cell::Kind::kEntry)
    return fmt::format("{}:{}", cell.as<Cell::Entry>().index, cell.as<Cell::Entry>().value);
  return std::isnan(cell.number()) ? "" : fmt::format("{}", cell.number());
}

bool is_missing(std::string_view text) {
  constexpr std::array<std::string_view, 10> kMissingSpellings = {
      "", "-nan", "?", "na", "n/a", "nan", "null", "\\n", "#n/a", "<na>"};
  return text.size() <= 4 && (text.empty() || !absl::ascii_isdigit(text.front())) &&
         std::ranges::any_of(kMissingSpellings, [&](std::string_view spelling) {
           return equals_ignoring_case(text, spelling);
         });
}

double parse_value(std::string_view text) {
  std::optional<double> value = parse_number<double>(text);
  if (!value) value = parse_grouped_number(trim_all_spaces(text));
  if (fits_float32(value)) return value.value_or(0);
  if (text.find(',') != std::string_view::npos && std::ranges::any_of(text, absl::ascii_isdigit)) {
    fail(ErrorCode::kBadData,
         "{} has a comma, which may be a decimal comma or may group thousands; write numbers like "
         "1234.5",
         quote(text));
  }
  fail(ErrorCode::kBadData, "{} is not a {}", quote(text),
       value ? "finite number within float32's range" : "plain number, such as 12 or -0.5");
}

double parse_measurement(std::string_view text) {
  if (text.empty()) return NAN;
  const std::optional<double> value = parse_number<double>(text);
  if (fits_float32(value)) return value.value_or(0);
  text = trim_all_spaces(text);
  if ((value && std::isnan(*value)) || is_missing(text) || text == "-" || text == "NaT" ||
      equals_ignoring_case(text, "none"))
    return NAN;
  if (const std::optional<absl::Time> time = parse_timestamp(text))
    return absl::ToDoubleSeconds(*time - absl::UnixEpoch());
  if (equals_ignoring_case(text, "true")) return 1;
  return equals_ignoring_case(text, "false") ? 0 : parse_value(text);
}

int64_t parse_id(std::string_view text, std::string_view advice_on_fractions) {
  if (const auto id = parse_number<int64_t>(text)) return *id;
  if (const auto id = parse_number<uint64_t>(text)) return static_cast<int64_t>(*id);
  fail(ErrorCode::kBadData, "the id {} is not a whole number of 64 bits{}", quote(text),
       text.find('.') == text.npos ? "" : advice_on_fractions);
}

CategorySpelling::CategorySpelling(int version, std::string true_text, std::string false_text)
    : version_(version),
      true_text_(version == 0 ? std::move(true_text) : "true"),
      false_text_(version == 0 ? std::move(false_text) : "false") {}

std::string_view CategorySpelling::of(std::string_view text) {
  if (version_ != 0) text = trim_all_spaces(text);
  if (is_missing(text)) {
    // NA is Namibia, North America and sodium, and Null and Nan are people's names.
    const bool is_word = equals_ignoring_case(text, "na") || text == "Null" || text == "Nan";
    if (version_ == 0 ? !text.starts_with('-') : !is_word) return {};
  }
  expect_utf8(text);
  if (!true_text_.empty() && equals_ignoring_case(text, "true")) return true_text_;
  if (!false_text_.empty() && equals_ignoring_case(text, "false")) return false_text_;
  if (version_ != 0) text = of_exponent_form(of_time(text));
  return without_zero_fraction(text, version_);
}

// A time of day loses the zeros at the end of its fraction. A timestamp is spelt in UTC, and as its
// date alone at midnight, since a data frame writes only that if all its times are midnight.
std::string_view CategorySpelling::of_time(std::string_view text) {
  constexpr size_t kTimeSize = 8;
  constexpr size_t kShortestTimestamp = 19;
  if (text.size() > kTimeSize && text[2] == ':' && text[5] == ':' && text[kTimeSize] == '.') {
    text = text.substr(0, text.find_last_not_of('0') + 1);
    return text.size() == kTimeSize + 1 ? text.substr(0, kTimeSize) : text;
  }
  const std::optional<absl::Time> time =
      text.size() < kShortestTimestamp ? std::nullopt : parse_timestamp(text);
  if (!time) return text;
  respelt_ = absl::FormatTime("%E4Y-%m-%d %H:%M:%E*S", *time, absl::UTCTimeZone());
  constexpr std::string_view kMidnight = " 00:00:00";
  if (respelt_.ends_with(kMidnight)) respelt_.resize(respelt_.size() - kMidnight.size());
  return respelt_;
}

// R writes the id 100000 as 1e+05, and NumPy writes every number in that form.
std::string_view CategorySpelling::of_exponent_form(std::string_view text) {
  constexpr size_t kExponentSize = 4;
  constexpr double kLargestExactInteger = 0x1p53;
  if (text.size() <= kExponentSize || text.substr(text.size() - kExponentSize, 2) != "e+")
    return text;
  const double number = parse_number<double>(text).value_or(NAN);
  if (number != std::floor(number) || std::abs(number) > kLargestExactInteger) return text;
  respelt_ = std::to_string(static_cast<int64_t>(number));
  return respelt_;
}

void expect_utf8(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return;
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  if (utf8_range::IsStructurallyValid(text)) return;
#else
  if (google::protobuf::internal::IsStructurallyValidUTF8(text.data(),
                                                          static_cast<int>(text.size())))
    return;
#endif
  fail(ErrorCode::kBadData, "{} is not in UTF-8; save the file in that encoding", quote(text));
}

}  // namespace flotilla
