// Finds the ids whose values are large, as in LIBSVM text with a count or a time among its flags,
// and scales those values down. Otherwise one such id would swamp every step.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cmath>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

// Keeps, for each id, the power of 2 that brings its largest value to at most 2. It stays small by
// giving all ids a least power, and its contents depend neither on the order of the values nor on
// how they were shared out. Only one thread at a time may change it.
class ValueSizes {
 public:
  static constexpr double kLargestValue = 16;  // After scaling.

  ValueSizes() = default;
  explicit ValueSizes(const proto::ValueSizes& stored) { merge(stored); }

  void add(int64_t id, double value) {
    if (std::abs(value) > 2) raise(id, std::ilogb(std::nextafter(std::abs(value), 0.0)));
  }
  void merge(const proto::ValueSizes& other);

  // Takes the powers of those of the other's ids that have none here, and would be clipped.
  void add_outsized(const ValueSizes& other);

  proto::ValueSizes message() const;

  // A value that is far larger than any that was added is clipped.
  double scaled(int64_t id, double value) const;

 private:
  void raise(int64_t id, int power);
  void raise_least_power(int power);

  int least_power_ = 0;
  absl::flat_hash_map<int64_t, int> powers_;  // Only those above the least.
};

}  // namespace flotilla
