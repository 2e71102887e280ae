#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "flotilla/runtime/table/id_index.h"

namespace flotilla {

// The sightings of ids that have no row yet, in bounded memory. Counts are exact, but are kept in
// two generations, and an id that is not seen for a whole generation is forgotten.
class PendingIds {
 public:
  static constexpr int64_t kListColumns = 3;

  // Returns the id's total.
  uint32_t add(int64_t id, int64_t sightings);

  void forget(int64_t id);

  void prefetch(int64_t id) const {
    for (const Generation& generation : generations_) generation.index.prefetch(id);
  }

  // Begins a new generation if the newer one has this many ids.
  void turn_over_at(size_t capacity);

  // For each id of each generation: the id, its count and the generation.
  std::vector<int64_t> list() const;
  void assign(std::span<const int64_t> list);

 private:
  struct Generation {
    uint32_t& count_of(int64_t id);

    IdIndex index;
    std::vector<uint32_t> counts;
  };

  std::array<Generation, 2> generations_;  // The newer one is first.
};

// A count that stops at its highest value.
inline uint32_t add_sightings(uint32_t count, int64_t sightings) {
  return count + std::clamp<int64_t>(sightings, 0, UINT32_MAX - count);
}

}  // namespace flotilla
