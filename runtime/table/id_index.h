#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace flotilla {

// Numbers distinct 64-bit ids 0, 1, 2, ... in the order they are first seen. Any id is allowed.
//
// It probes linearly in 12-byte slots, so a look-up is one cache miss that a caller can prefetch.
class IdIndex {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  size_t size() const { return size_; }

  uint32_t find(int64_t id) const { return slots_.empty() ? kAbsent : slots_[probe(id)].number; }

  // The id's number. It equals the previous size() if the id is new.
  uint32_t insert(int64_t id) {
    if (size_ >= limit_) grow();
    Slot& slot = slots_[probe(id)];
    if (slot.number == kAbsent) slot = {id, size_++};
    return slot.number;
  }

  // A probe often runs on into the next cache line.
  void prefetch(int64_t id) const {
    if (slots_.empty()) return;
    __builtin_prefetch(&slots_[home(id)]);
    __builtin_prefetch(&slots_[(home(id) + 3) & mask_]);
  }

  // Forgets every id and keeps the memory.
  void clear();

  // The ids numbered [first, first + count).
  void copy_ids(size_t first, size_t count, int64_t* ids) const;

 private:
  struct [[gnu::packed]] Slot {
    int64_t id = 0;
    uint32_t number = kAbsent;
  };

  // The fold lets ids that differ only in their high or low bits spread alike.
  size_t home(int64_t id) const {
    uint64_t x = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15;
    x ^= x >> 32;
    return (x * 0xbf58476d1ce4e5b9) >> shift_;
  }

  size_t probe(int64_t id) const {
    size_t at = home(id);
    while (slots_[at].number != kAbsent && slots_[at].id != id) at = (at + 1) & mask_;
    return at;
  }

  void grow();

  std::vector<Slot> slots_;
  size_t mask_ = 0;
  size_t limit_ = 0;
  uint32_t size_ = 0;
  int shift_ = 0;
};

}  // namespace flotilla
