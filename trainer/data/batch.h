#pragma once

#include "flotilla/runtime/executor.h"

namespace flotilla {

// Some rows of a dataset, as the tensors that Executor::run is fed.
struct Batch {
  Feed feed = {};
  int64_t rows = 0;
};

}  // namespace flotilla
