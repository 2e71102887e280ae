#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "flotilla/runtime/table/id_index.h"

namespace flotilla {

// Counts the sightings of one shard's ids that have no row yet, in bounded memory. The counts are
// exact, but are kept in two generations, and an id that is not seen for a whole generation is
// forgotten. Its table owns it, and it has no lock.
class PendingIds {
 public:
  // The columns of `list`. Generation 0 is the newer. Checkpoints store these, so they never
  // change.
  static constexpr int64_t kIdColumn = 0;
  static constexpr int64_t kCountColumn = 1;
  static constexpr int64_t kGenerationColumn = 2;
  static constexpr int64_t kListColumns = 3;

  // Adds to the id's count, and returns the new count.
  uint32_t add(int64_t id, int64_t sightings);

  // Sets the id's count to 0. The id stays listed until its generation is dropped.
  void forget(int64_t id);

  void prefetch(int64_t id) const {
    for (const IdIndex& generation : generations_) generation.prefetch(id);
  }

  // Drops the older generation and begins a new one, if the newer one has `capacity` ids or more.
  void rotate_if_full(size_t capacity);

  // Returns a row of kListColumns numbers for each id of each generation, in the order of the ids.
  std::vector<int64_t> list() const;

  // Sets the counts of the ids in a list that `list` gave.
  void assign(std::span<const int64_t> list);

 private:
  // Each maps an id straight to its count, so that counting misses the cache once. The newer one is
  // first.
  std::array<IdIndex, 2> generations_;
};

// Returns the sum, or UINT32_MAX if that is less. A negative increase counts as 0.
inline uint32_t saturating_add(uint32_t count, int64_t increase) {
  return count + std::clamp<int64_t>(increase, 0, UINT32_MAX - count);
}

}  // namespace flotilla
