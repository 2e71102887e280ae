// Sums up a column's values in a small ColumnProfile, and reads such profiles.
#pragma once

#include <cmath>
#include <set>
#include <string_view>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

using proto::ColumnProfile;

// How many fingerprints a schema's profiles keep.
inline constexpr size_t kStoredSampleSize = 64;

// A value's fingerprint is a hash in three parts. The high bits ignore letter case and leading
// zeros, so all such spellings of a value are sampled together. The low bits tell them apart.
uint64_t fingerprint_of_value(std::string_view text);
inline uint64_t without_zeros_and_case(uint64_t fingerprint) { return fingerprint >> 16; }
inline uint64_t without_case(uint64_t fingerprint) { return fingerprint >> 12; }

// Builds one column's profile, row by row. Only one thread may use it.
class ColumnProfiler {
 public:
  explicit ColumnProfiler(size_t sample_size) : sample_size_(sample_size) {}

  // These add a value of the current row. A number's bits serve as its id.
  void add_category(std::string_view text);
  void add_id(int64_t id);

  // Adds a number other than NaN to the range and the histogram. It is quick enough for every row.
  void add_size(double value);

  void end_row();

  // Adds the rows of a profile whose sample is at least as large as this one's.
  void merge(const ColumnProfile& other);

  ColumnProfile profile() const;

 private:
  void add_fingerprint(uint64_t fingerprint);

  size_t sample_size_;
  ColumnProfile counts_;  // It lacks the range, the histogram and the sample.
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  std::vector<int64_t> size_bins_;  // It stays empty until there is a number.
  std::set<uint64_t> sample_;
  bool is_present_ = false;
};

// Returns the number of distinct values, which is an estimate if the profile `has_more_values`.
double distinct_values(const ColumnProfile& profile);

// Returns whether training saw the value, or nothing if the sample cannot tell.
std::optional<bool> has_value(const ColumnProfile& profile, std::string_view text);

}  // namespace flotilla
