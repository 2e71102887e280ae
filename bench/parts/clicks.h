#pragma once

#include <cstdint>
#include <string>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

inline constexpr int64_t kBatchSize = 512;

// Generated rows in the criteo format, in a temporary file.
struct Clicks {
  static const Clicks& shared();
  ~Clicks();

  DataFiles files;
  DataSchema schema;
  int64_t bytes;
};

}  // namespace flotilla
