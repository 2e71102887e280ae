// How a hash table manages its size. A sighting is one occurrence of an id in a trained batch.
#pragma once

#include <cstdint>
#include <optional>

namespace flotilla {

// An id that has no row reads as zeros, unless the table admits every id at once.
struct TableLimits {
  int64_t min_count = 1;   // An id gets a row in the step that brings its sightings to this many,
  double probability = 1;  // and then only with this chance for each sighting.
  int64_t max_rows = 0;    // The rows trained longest ago make way for new ones. 0 is no cap.
};

// Each shrink ends a period, such as a day.
struct ShrinkOptions {
  // Drops the rows that were trained in none of the last this many periods, counting this one.
  std::optional<int64_t> unseen_periods = {};
  int64_t min_count = 0;    // Drops the rows with fewer sightings in all.
  bool ends_period = true;  // Otherwise the period goes on.
};

}  // namespace flotilla
