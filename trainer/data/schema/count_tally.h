#pragma once

#include <cstdint>
#include <vector>

namespace flotilla {

// Counts how often each small whole number occurs in each of a row's places. Most numbers in click
// logs are such counts, and statistics then take each distinct one once, and not once for each row.
class CountTally {
 public:
  // The tallies of very many places would not stay in the cache, so it then takes nothing.
  explicit CountTally(size_t places) : times_(places <= kMostPlaces ? places * kCounts : 0) {}

  // Returns false if the number is left to the caller.
  bool add(size_t place, double number) {
    if (!(number >= 0 && number < kCounts) || times_.empty()) return false;
    const int count = static_cast<int>(number);
    if (count != number) return false;
    ++times_[place * kCounts + count];
    return true;
  }

  // Calls `use(place, number, times)` for each number that was taken.
  void for_each(const auto& use) const {
    for (size_t i = 0; i < times_.size(); ++i) {
      if (times_[i] != 0) use(i / kCounts, static_cast<double>(i % kCounts), times_[i]);
    }
  }

 private:
  static constexpr size_t kCounts = 256;
  static constexpr size_t kMostPlaces = 128;

  std::vector<int64_t> times_;
};

}  // namespace flotilla
