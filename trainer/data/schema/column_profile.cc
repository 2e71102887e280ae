#include "flotilla/trainer/data/schema/column_profile.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/schema/cell.h"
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

}  // namespace

// Stored profiles hold these, so the method never changes.
uint64_t fingerprint_of_value(std::string_view text) {
  constexpr size_t kMostZeros = 15;
  const size_t zeros = std::min(text.find_first_not_of('0'), text.size());
  std::string folded(text.substr(zeros));
  absl::AsciiStrToLower(&folded);
  const uint64_t letter_case = folded == text.substr(zeros) ? 0 : 1 + hash_text(text) % 0xfff;
  return (hash_text(folded) << 16) | (std::min(zeros, kMostZeros) << 12) | letter_case;
}

void ColumnProfiler::add_size(double value) {
  // Adding 0.0 turns -0.0 into 0.0.
  lowest_ = std::min(lowest_, value + 0.0);
  highest_ = std::max(highest_, value + 0.0);
  if (size_bins_.empty()) size_bins_.resize(kSizeBinCount);
  size_bins_[size_bin_of(value) - kFirstSizeBin] += value != 0 ? 1 : 0;
}

void ColumnProfiler::add_category(std::string_view text) {
  is_present_ = true;
  counts_.set_items(counts_.items() + 1);
  if (std::ranges::any_of(text, absl::ascii_isdigit)) {
    counts_.set_with_digits(counts_.with_digits() + 1);
    std::string number(text);
    std::ranges::replace(number, ',', '.');
    if (parse_number<double>(number)) {
      counts_.set_numerals(counts_.numerals() + 1);
      if (number.find('.') != number.npos) counts_.set_fractions(counts_.fractions() + 1);
    }
  }
  if (!std::ranges::all_of(text, absl::ascii_isalnum) &&
      text.find_first_of(kListSeparators) != std::string_view::npos)
    counts_.set_with_separators(counts_.with_separators() + 1);
  add_fingerprint(fingerprint_of_value(text));
}

void ColumnProfiler::add_id(int64_t id) {
  is_present_ = true;
  add_fingerprint(hash_text(bytes_of_value(id)));
}

void ColumnProfiler::end_row() {
  counts_.set_rows(counts_.rows() + 1);
  if (std::exchange(is_present_, false)) counts_.set_present(counts_.present() + 1);
}

void ColumnProfiler::merge(const ColumnProfile& other) {
  counts_.set_rows(counts_.rows() + other.rows());
  counts_.set_present(counts_.present() + other.present());
  counts_.set_items(counts_.items() + other.items());
  counts_.set_numerals(counts_.numerals() + other.numerals());
  counts_.set_fractions(counts_.fractions() + other.fractions());
  counts_.set_with_digits(counts_.with_digits() + other.with_digits());
  counts_.set_with_separators(counts_.with_separators() + other.with_separators());
  if (other.has_lowest()) {
    lowest_ = std::min(lowest_, other.lowest());
    highest_ = std::max(highest_, other.highest());
    size_bins_.resize(kSizeBinCount);
  }
  for (int bin = 0; bin < other.size_histogram_size(); ++bin)
    size_bins_.at(other.first_size_bin() + bin - kFirstSizeBin) += other.size_histogram(bin);
  if (other.has_more_values()) counts_.set_has_more_values(true);
  for (const uint64_t fingerprint : other.sample()) add_fingerprint(fingerprint);
}

ColumnProfile ColumnProfiler::profile() const {
  ColumnProfile profile = counts_;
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
  if (counts_.has_more_values() && sample_.size() == sample_size_ &&
      fingerprint > *sample_.rbegin())
    return;
  sample_.insert(fingerprint);
  if (sample_.size() <= sample_size_) return;
  sample_.erase(std::prev(sample_.end()));
  counts_.set_has_more_values(true);
}

// The k lowest of n uniform hashes end at about k / n of the range.
double distinct_values(const ColumnProfile& profile) {
  const int count = profile.sample_size();
  if (!profile.has_more_values() || count == 0) return count;
  const double reached = std::ldexp(static_cast<double>(profile.sample(count - 1)), -64);
  return std::max<double>((count - 1) / reached, count + 1);
}

std::optional<bool> has_value(const ColumnProfile& profile, std::string_view text) {
  if (std::ranges::binary_search(profile.sample(), fingerprint_of_value(text))) return true;
  if (profile.has_more_values() || profile.sample().empty()) return std::nullopt;
  return false;
}

}  // namespace flotilla
