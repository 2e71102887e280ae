// Sums up a column's values in a small ColumnProfile, and reads such profiles.
#pragma once

#include <cmath>

#include <array>
#include <string_view>
#include <utility>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

using proto::ColumnProfile;

// How many fingerprints a schema's profiles keep.
inline constexpr size_t kStoredSampleSize = 64;

// A value's fingerprint is a hash in three parts. The high bits ignore letter case and leading
// zeros, so all such spellings of a value are sampled together. The low bits tell them apart.

inline uint64_t without_zeros_and_case(uint64_t fingerprint) { return fingerprint >> 16; }
inline uint64_t without_case(uint64_t fingerprint) { return fingerprint >> 12; }

// Builds one column's profile, row by row. Only one thread may use it.
class ColumnProfiler {
 public:
  explicit ColumnProfiler(size_t sample_size) : sample_size_(sample_size) {}

  // These add a value of the current row. The number must not be NaN.
  void add_number(double value, int64_t times = 1);
  void add_id(int64_t id);

  // Says that the current row has a number that will be added later.
  void mark_present() { is_present_ = true; }

  // Returns whether the text has a character that is neither a letter nor a digit.
  bool add_category(std::string_view text);

  void end_row() {
    ++rows_;
    present_ += std::exchange(is_present_, false) ? 1 : 0;
  }

  // Ends a bad row, which is not counted, although its values stay.
  void drop_row() { is_present_ = false; }

  // Adds the rows of a profile whose sample is at least as large as this one's.
  void merge(const ColumnProfile& other);

  ColumnProfile profile() const;

 private:
  void add_fingerprint(uint64_t fingerprint);

  size_t sample_size_;
  // ColumnProfile explains these.
  int64_t rows_ = 0;
  int64_t present_ = 0;
  int64_t items_ = 0;
  int64_t numerals_ = 0;
  int64_t fractions_ = 0;
  int64_t with_digits_ = 0;
  int64_t with_separators_ = 0;
  int64_t with_leading_zero_ = 0;
  int64_t with_capitals_ = 0;
  int64_t with_small_letters_ = 0;
  int64_t shortest_ = INT64_MAX;
  int64_t longest_ = 0;
  bool has_more_values_ = false;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  // The categories that were added, by the kinds of their characters. The counts above lack them.
  std::array<int64_t, 64> items_of_kinds_ = {};
  std::vector<int64_t> size_bins_;  // It stays empty until there is a number.
  std::vector<uint64_t> sample_;
  uint64_t ceiling_ = UINT64_MAX;         // No higher fingerprint changes the profile.
  std::array<uint64_t, 64> recent_ = {};  // Some that have been added, which spares most searches.
  bool is_present_ = false;
};

// Returns the number of distinct values, which is an estimate if the profile `has_more_values`.
double distinct_values(const ColumnProfile& profile);

// Returns whether training saw the value, or nothing if the sample cannot tell.
std::optional<bool> has_value(const ColumnProfile& profile, std::string_view text);

}  // namespace flotilla
