#pragma once

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {

// Picks a random share of the rows by their numbers. Every process picks the same ones.
class Holdout {
 public:
  Holdout(uint64_t seed, double share) : random_(hash_text("holdout", seed)), share_(share) {}

  bool has(int64_t row) const { return share_ != 0 && random_.uniform(row) < share_; }

 private:
  Random random_;
  double share_;
};

}  // namespace flotilla
