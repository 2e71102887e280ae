#include "flotilla/fleet/job/train/dead_network_check.h"

#include <cmath>

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla::job {

void DeadNetworkCheck::add(const Tensor& logits) {
  constexpr int64_t kFewestRows = 16;
  const int64_t rows = row_count(logits);
  if (rows < kFewestRows) return;
  const int64_t width = logits.size() / rows;
  int64_t repeats = 0;
  with_float_type(logits.dtype(), [&]<typename T>(T) {
    const T* values = data<T>(logits);
    for (int64_t row = 1; row < rows; ++row)
      repeats += std::abs(values[row * width] - values[(row - 1) * width]) < 1e-6 ? 1 : 0;
  });
  was_alive_ = was_alive_ || repeats < rows / 10;
  rows_since_death_ = was_alive_ && repeats > rows * 3 / 4 ? rows_since_death_ + rows : 0;
}

bool DeadNetworkCheck::has_died() const {
  constexpr int64_t kEnoughRows = 1000;
  return rows_since_death_ >= kEnoughRows;
}

}  // namespace flotilla::job
