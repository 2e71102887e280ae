#pragma once

#include "flotilla/runtime/executor.h"

namespace flotilla {

struct Batch {
  Feed feed = {};
  int64_t rows = 0;
};

}  // namespace flotilla
