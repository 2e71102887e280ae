#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/table/packed_allocator.h"

namespace flotilla {

// A hash map that numbers distinct 64-bit ids 0, 1, 2, ... in the order that they are first
// inserted. Any id is allowed. Several threads may read it while none is changing it.
//
// It probes linearly in slots of 12 bytes, so a look-up costs one cache miss, which a caller can
// prefetch.
class IdIndex {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // A look-up is quicker when fewer slots are in use, which suits a small index.
  enum class Load : uint8_t { kQuarter = 1, kThreeQuarters = 3 };

  IdIndex() = default;
  explicit IdIndex(Load load) : load_(load) {}

  size_t size() const { return size_; }

  // Returns the id's number, or kAbsent.
  uint32_t find(int64_t id) const { return slots_.empty() ? kAbsent : slots_[probe(id)].number; }

  // Returns the id's number, adding the id if it is new. A new id's number is the previous size().
  uint32_t insert(int64_t id) {
    if (size_ >= limit_) grow();
    Slot& slot = slots_[probe(id)];
    // Whether an id is new cannot be predicted, so nothing branches on it.
    const auto is_new = static_cast<uint32_t>((uint64_t{slot.number} + 1) >> 32);
    const uint32_t number = slot.number + is_new * (size_ - kAbsent);
    size_ += is_new;
    slot = {id, number};
    return number;
  }

  // These two use the index as a map from ids to any numbers but kAbsent.
  void put(int64_t id, uint32_t number) {
    if (size_ >= limit_) grow();
    Slot& slot = slots_[probe(id)];
    size_ += slot.number == kAbsent ? 1 : 0;
    slot = {id, number};
  }
  std::vector<std::pair<int64_t, uint32_t>> sorted_entries() const;

  // Prefetches the slots that a look-up will read. A probe often runs on into the next cache line.
  void prefetch(int64_t id) const {
    if (slots_.empty()) return;
    prefetch_line(&slots_[first_slot(id)]);
    prefetch_line(&slots_[(first_slot(id) + 3) & mask_]);
  }

  // For a loop that has reached ids[at], prefetches for an id that it will soon reach. A step's
  // other work pushes even a small index out of the cache.
  void prefetch_after(std::span<const int64_t> ids, size_t at) const {
    constexpr size_t kIdsAhead = 16;
    if (at + kIdsAhead < ids.size()) prefetch(ids[at + kIdsAhead]);
  }

  // Forgets every id and keeps the memory.
  void clear();

  // Writes the ids that are numbered [first, first + count) to `ids`, in that order.
  void copy_ids(size_t first, size_t count, int64_t* ids) const;

 private:
  struct [[gnu::packed]] Slot {
    int64_t id = 0;
    uint32_t number = kAbsent;
  };

  // Returns the slot where the probe for an id starts. Folding the high half into the low half
  // spreads ids that differ only in their high bits as well as those that differ only in their low
  // bits.
  size_t first_slot(int64_t id) const {
    uint64_t x = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15;
    x ^= x >> 32;
    return (x * 0xbf58476d1ce4e5b9) >> shift_;
  }

  // Returns the slot that holds the id, or else the empty slot where it belongs.
  size_t probe(int64_t id) const {
    size_t at = first_slot(id);
    // The minimum is 0 if the slot is empty or holds the id, which makes one branch of two.
    while (std::min<uint64_t>(kAbsent - slots_[at].number, slots_[at].id ^ id) != 0)
      at = (at + 1) & mask_;
    return at;
  }

  void grow();

  using Slots = std::vector<Slot, PackedAllocator<Slot>>;

  Slots slots_;
  size_t mask_ = 0;
  size_t limit_ = 0;  // The size at which the slots must grow.
  uint32_t size_ = 0;
  int shift_ = 0;
  Load load_ = Load::kThreeQuarters;
};

}  // namespace flotilla
