#include "flotilla/trainer/data/schema/cell_values.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/stubs/common.h>
#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <utf8_validity.h>
#endif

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

}  // namespace

bool is_missing(std::string_view text) {
  constexpr std::array<std::string_view, 9> kMissingSpellings = {
      "", "?", "na", "n/a", "nan", "null", "\\n", "#n/a", "<na>"};
  return text.size() <= 4 && (text.empty() || !absl::ascii_isdigit(text.front())) &&
         std::ranges::any_of(kMissingSpellings, [&](std::string_view spelling) {
           return equals_ignoring_case(text, spelling);
         });
}

double parse_value(std::string_view text) {
  const std::optional<double> value = parse_number<double>(text);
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
  if (is_missing(text) || text == "-" || equals_ignoring_case(text, "none")) return NAN;
  if (equals_ignoring_case(text, "true")) return 1;
  return equals_ignoring_case(text, "false") ? 0 : parse_value(text);
}

int64_t parse_id(std::string_view text, std::string_view advice_on_fractions) {
  if (const auto id = parse_number<int64_t>(text)) return *id;
  if (const auto id = parse_number<uint64_t>(text)) return static_cast<int64_t>(*id);
  fail(ErrorCode::kBadData, "the id {} is not a whole number of 64 bits{}", quote(text),
       text.find('.') == text.npos ? "" : advice_on_fractions);
}

int64_t hash_category(std::string_view text, uint64_t column_hash) {
  expect_utf8(text);
  // Data frames write whole numbers like this once their column has a missing value.
  if (text.ends_with(".0") && parse_number<int64_t>(text.substr(0, text.size() - 2)))
    text.remove_suffix(2);
  return static_cast<int64_t>(hash_text(text, column_hash));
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
