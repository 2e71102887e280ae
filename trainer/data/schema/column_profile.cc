#include "flotilla/trainer/data/schema/column_profile.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/list_items.h"

namespace flotilla {
namespace {

constexpr int kLargestSizeExponent = 64;
constexpr int kFirstSizeBin = -2 * kLargestSizeExponent;
constexpr int kSizeBinCount = 4 * kLargestSizeExponent + 2;

// It uses no logarithm, whose last bit could differ between machines.
int size_bin_of(double value) {
  constexpr int kFractionBits = 52;
  constexpr int kExponentBias = 1023;
  constexpr uint64_t kFraction = (uint64_t{1} << kFractionBits) - 1;
  const auto bits = std::bit_cast<uint64_t>(std::abs(value));
  const int exponent = static_cast<int>(bits >> kFractionBits) - kExponentBias;
  const bool is_upper =
      (bits & kFraction) >= (std::bit_cast<uint64_t>(std::numbers::sqrt2) & kFraction);
  return 2 * std::clamp(exponent, -kLargestSizeExponent, kLargestSizeExponent) + (is_upper ? 1 : 0);
}

enum CharacterKind : uint8_t {
  kDigitKind = 1,
  kCapitalKind = 2,
  kSmallLetterKind = 4,
  kSeparatorKind = 8,
  kPunctuationKind = 16,
  kNotAsciiKind = 32
};

constexpr std::array<uint8_t, 256> kCharacterKinds = [] {
  std::array<uint8_t, 256> kinds = {};
  for (int c = 0; c < 256; ++c) {
    kinds[c] = c >= 128 ? kNotAsciiKind : kPunctuationKind;
    if (c >= 'a' && c <= 'z') kinds[c] = kSmallLetterKind;
    if (c >= 'A' && c <= 'Z') kinds[c] = kCapitalKind;
    if (c >= '0' && c <= '9') kinds[c] = kDigitKind;
  }
  for (const char separator : kListSeparators) kinds[separator] |= kSeparatorKind;
  return kinds;
}();

// It takes four characters at a time, since a category is short and a loop's end is costly.
unsigned kinds_in(std::string_view text) {
  const auto kind_at = [&](size_t at) -> unsigned {
    return kCharacterKinds[static_cast<uint8_t>(text[at])];
  };
  unsigned kinds = 0;
  size_t at = 0;
  for (; at + 4 <= text.size(); at += 4)
    kinds |= kind_at(at) | kind_at(at + 1) | kind_at(at + 2) | kind_at(at + 3);
  for (; at < text.size(); ++at) kinds |= kind_at(at);
  return kinds;
}

// Stored profiles hold these, so the method never changes.
uint64_t fingerprint_of_text(std::string_view text, bool has_capitals) {
  constexpr size_t kMostZeros = 15;
  size_t zeros = 0;
  while (zeros < text.size() && text[zeros] == '0') ++zeros;
  text.remove_prefix(zeros);
  const uint64_t exact = hash_text(text);
  const uint64_t zero_bits = std::min(zeros, kMostZeros) << 12;
  if (!has_capitals) return (exact << 16) | zero_bits;
  std::string folded(text);
  absl::AsciiStrToLower(&folded);
  return (hash_text(folded) << 16) | zero_bits | (1 + exact % 0xfff);
}

}  // namespace

void ColumnProfiler::add_number(double value, int64_t times) {
  add_id(std::bit_cast<int64_t>(value + 0.0));
  // Adding 0.0 turns -0.0 into 0.0.
  lowest_ = std::min(lowest_, value + 0.0);
  highest_ = std::max(highest_, value + 0.0);
  if (size_bins_.empty()) size_bins_.resize(kSizeBinCount);
  size_bins_[size_bin_of(value) - kFirstSizeBin] += value != 0 ? times : 0;
}

bool ColumnProfiler::add_category(std::string_view text) {
  const unsigned kinds = kinds_in(text);
  is_present_ = true;
  ++items_of_kinds_[kinds];
  with_leading_zero_ += text.size() > 1 && text[0] == '0' && text[1] != '.' ? 1 : 0;
  shortest_ = std::min(shortest_, std::ssize(text));
  longest_ = std::max(longest_, std::ssize(text));
  if ((kinds & ~unsigned{kSeparatorKind}) == (kDigitKind | kPunctuationKind)) {
    std::string number(text);
    std::ranges::replace(number, ',', '.');
    const bool is_number = parse_number<double>(number).has_value();
    numerals_ += is_number ? 1 : 0;
    fractions_ += is_number && number.find('.') != number.npos ? 1 : 0;
  }
  add_fingerprint(fingerprint_of_text(text, (kinds & kCapitalKind) != 0));
  return (kinds & kPunctuationKind) != 0;
}

void ColumnProfiler::add_id(int64_t id) {
  is_present_ = true;
  add_fingerprint(Random(0).bits(id));
}

void ColumnProfiler::merge(const ColumnProfile& other) {
  rows_ += other.rows();
  present_ += other.present();
  items_ += other.items();
  numerals_ += other.numerals();
  fractions_ += other.fractions();
  with_digits_ += other.with_digits();
  with_separators_ += other.with_separators();
  with_leading_zero_ += other.with_leading_zero();
  with_capitals_ += other.with_capitals();
  with_small_letters_ += other.with_small_letters();
  if (other.items() != 0) shortest_ = std::min(shortest_, other.shortest());
  longest_ = std::max(longest_, other.longest());
  if (other.has_lowest()) {
    lowest_ = std::min(lowest_, other.lowest());
    highest_ = std::max(highest_, other.highest());
    size_bins_.resize(kSizeBinCount);
  }
  for (int bin = 0; bin < other.size_histogram_size(); ++bin)
    size_bins_.at(other.first_size_bin() + bin - kFirstSizeBin) += other.size_histogram(bin);
  has_more_values_ = has_more_values_ || other.has_more_values();
  for (const uint64_t fingerprint : other.sample()) add_fingerprint(fingerprint);
}

ColumnProfile ColumnProfiler::profile() const {
  ColumnProfile profile;
  profile.set_rows(rows_);
  profile.set_present(present_);
  const auto items_with = [&](unsigned wanted) {
    int64_t items = 0;
    for (unsigned kinds = 0; kinds < items_of_kinds_.size(); ++kinds)
      items += (kinds & wanted) == wanted ? items_of_kinds_[kinds] : 0;
    return items;
  };
  profile.set_items(items_ + items_with(0));
  profile.set_numerals(numerals_ + items_of_kinds_[kDigitKind]);
  profile.set_fractions(fractions_);
  profile.set_with_digits(with_digits_ + items_with(kDigitKind));
  profile.set_with_separators(with_separators_ + items_with(kSeparatorKind));
  profile.set_with_leading_zero(with_leading_zero_);
  profile.set_with_capitals(with_capitals_ + items_with(kCapitalKind));
  profile.set_with_small_letters(with_small_letters_ + items_with(kSmallLetterKind));
  profile.set_shortest(std::min(shortest_, longest_));
  profile.set_longest(longest_);
  profile.set_has_more_values(has_more_values_);
  profile.mutable_sample()->Assign(sample_.begin(), sample_.end());
  if (size_bins_.empty()) return profile;
  profile.set_lowest(lowest_);
  profile.set_highest(highest_);
  std::span<const int64_t> bins = size_bins_;
  while (!bins.empty() && bins.front() == 0) bins = bins.subspan(1);
  if (!bins.empty())
    profile.set_first_size_bin(kFirstSizeBin + static_cast<int>(size_bins_.size() - bins.size()));
  while (!bins.empty() && bins.back() == 0) bins = bins.first(bins.size() - 1);
  profile.mutable_size_histogram()->Assign(bins.begin(), bins.end());
  return profile;
}

void ColumnProfiler::add_fingerprint(uint64_t fingerprint) {
  if (fingerprint > ceiling_) return;
  uint64_t& recent = recent_[without_zeros_and_case(fingerprint) % recent_.size()];
  if (std::exchange(recent, fingerprint) == fingerprint) return;
  const auto place = std::ranges::lower_bound(sample_, fingerprint);
  if (place != sample_.end() && *place == fingerprint) return;
  sample_.insert(place, fingerprint);
  if (sample_.size() <= sample_size_) return;
  sample_.pop_back();
  ceiling_ = sample_.back();
  has_more_values_ = true;
}

// The k lowest of n uniform hashes end at about k / n of the range.
double distinct_values(const ColumnProfile& profile) {
  const int count = profile.sample_size();
  if (!profile.has_more_values() || count == 0) return count;
  const double reached = std::ldexp(static_cast<double>(profile.sample(count - 1)), -64);
  return std::max<double>((count - 1) / reached, count + 1);
}

std::optional<bool> has_value(const ColumnProfile& profile, std::string_view text) {
  const uint64_t fingerprint = fingerprint_of_text(text, (kinds_in(text) & kCapitalKind) != 0);
  if (std::ranges::binary_search(profile.sample(), fingerprint)) return true;
  if (profile.has_more_values() || profile.sample().empty()) return std::nullopt;
  return false;
}

}  // namespace flotilla
