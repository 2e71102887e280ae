#pragma once

#include <algorithm>
#include <cstdint>

namespace flotilla {

// The `index`th of `count` runs of something. The first few are longer than the rest by one.
struct Share {
  int64_t begin(int64_t total) const {
    return total / count * index + std::min<int64_t>(index, total % count);
  }
  int64_t end(int64_t total) const { return Share{index + 1, count}.begin(total); }

  int index = 0;
  int count = 1;
};

}  // namespace flotilla
