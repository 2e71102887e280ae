#pragma once

#include <algorithm>
#include <cstdint>

namespace flotilla {

// Part `index` of a range that is cut into `count` consecutive parts of nearly equal length. If the
// length does not divide evenly, the first few parts are longer by one.
struct Share {
  // The part covers [begin(total), end(total)) of the range [0, total).
  int64_t begin(int64_t total) const {
    return total / count * index + std::min<int64_t>(index, total % count);
  }
  int64_t end(int64_t total) const { return Share{index + 1, count}.begin(total); }

  int index = 0;
  int count = 1;
};

}  // namespace flotilla
