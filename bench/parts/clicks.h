#pragma once

#include <cstdint>
#include <string>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

inline constexpr int64_t kBatchSize = 512;

// Owns a temporary file of generated rows in the criteo format.
struct Clicks {
  // Returns the one instance that all benchmarks use. The first call writes the file.
  static const Clicks& shared();
  ~Clicks();

  DataFiles files;
  DataSchema schema;
  int64_t bytes;
};

}  // namespace flotilla
