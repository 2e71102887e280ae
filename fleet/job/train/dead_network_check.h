#pragma once

#include "flotilla/runtime/tensor.h"

namespace flotilla::job {

// Notices a network whose ReLUs have nearly all switched off, so that it gives different rows the
// same score. Its loss is then that of the base rate, which does not look like divergence. The
// check needs shuffled rows, as sorted ones may be alike.
class DeadNetworkCheck {
 public:
  // Takes the logits of a training step.
  void add(const Tensor& logits);

  // Returns whether the rows' scores were once distinct, and the last rows' are nearly all equal.
  bool has_died() const;

 private:
  bool was_alive_ = false;
  int64_t rows_since_death_ = 0;
};

}  // namespace flotilla::job
