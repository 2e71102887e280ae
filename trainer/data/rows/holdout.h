#pragma once

#include <optional>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {

// Picks a random share of the rows by their numbers. Every process picks the same ones.
class Holdout {
 public:
  Holdout(uint64_t seed, double share) : random_(hash_text("holdout", seed)), share_(share) {}

  bool has(int64_t row) const { return share_ != 0 && random_.uniform(row) < share_; }

  // Takes rows' numbers from `next_number` until `count` of them were not held out, or there are no
  // more. Returns how many were not.
  template <typename NextNumber>
  int64_t skip(int64_t count, NextNumber next_number) const {
    int64_t skipped = 0;
    while (skipped < count) {
      const std::optional<int64_t> number = next_number();
      if (!number) break;
      if (!has(*number)) ++skipped;
    }
    return skipped;
  }

 private:
  Random random_;
  double share_;
};

}  // namespace flotilla
