#pragma once

#include <algorithm>
#include <array>
#include <memory>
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

  // Returns the number of rows that `list` would have.
  size_t size() const { return generations_[0].size() + generations_[1].size(); }
  size_t newer_size() const { return generations_[0].size(); }

  // Drops the older generation, and begins a new one.
  void rotate();

  // Returns a row of kListColumns numbers for each id of each generation, in the order of the ids.
  std::vector<int64_t> list() const;

  // Sets the counts of the ids in a list that `list` gave.
  void assign(std::span<const int64_t> list);

  // From now on, notes which ids change.
  void mark_unchanged();

  struct Snapshot {
    std::vector<int64_t> list;
    bool is_whole;  // Otherwise the list has only the ids that changed after `mark_unchanged`.
  };

  // `end_snapshot` gives the counts as they were at `begin_snapshot`. In between, only `add` and
  // `forget` may change them.
  void begin_snapshot(bool is_delta);
  Snapshot end_snapshot();
  void drop_snapshot() { fixed_.reset(); }

 private:
  // What a snapshot has besides the current counts.
  struct Fixed {
    bool is_whole;
    std::vector<int64_t> changed;
    // Those of the ids that have changed since.
    std::array<IdIndex, 2> old_counts = {IdIndex(), IdIndex()};
  };

  void note_change(int64_t id);
  void mark_rewritten();

  // Each maps an id straight to its count, so that counting misses the cache once. The newer one is
  // first.
  std::array<IdIndex, 2> generations_;
  std::vector<int64_t> changed_;  // It may have repeats. It is empty if `is_rewritten_`.
  bool is_rewritten_ = true;
  std::unique_ptr<Fixed> fixed_;
};

// Returns the sum, or UINT32_MAX if that is less. A negative increase counts as 0.
inline uint32_t saturating_add(uint32_t count, int64_t increase) {
  return count + std::clamp<int64_t>(increase, 0, UINT32_MAX - count);
}

}  // namespace flotilla
