#include "flotilla/runtime/table/id_index.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

void IdIndex::clear() {
  // The id of an empty slot does not matter, and equal bytes are the quickest to write.
  std::ranges::fill(std::as_writable_bytes(std::span(slots_)), std::byte{0xff});
  size_ = 0;
}

void IdIndex::copy_ids(size_t first, size_t count, int64_t* ids) const {
  for (const Slot& slot : slots_) {
    if (slot.number != kAbsent && slot.number >= first && slot.number - first < count) {
      ids[slot.number - first] = slot.id;
    }
  }
}

std::vector<std::pair<int64_t, uint32_t>> IdIndex::sorted_entries() const {
  std::vector<std::pair<int64_t, uint32_t>> entries;
  entries.reserve(size_);
  for (const Slot& slot : slots_) {
    if (slot.number != kAbsent) entries.emplace_back(int64_t{slot.id}, uint32_t{slot.number});
  }
  std::ranges::sort(entries);
  return entries;
}

void IdIndex::grow() {
  const size_t capacity = std::max<size_t>(8, slots_.size() * 2);
  if (capacity > size_t{1} << 32) {
    fail(ErrorCode::kOutOfMemory, "more than {} distinct ids in one batch or shard", size_);
  }
  const Slots old = std::exchange(slots_, Slots(capacity));
  mask_ = capacity - 1;
  limit_ = capacity / 4 * static_cast<size_t>(load_);
  shift_ = 64 - std::countr_zero(capacity);
  for (const Slot& slot : old) {
    if (slot.number != kAbsent) slots_[probe(slot.id)] = slot;
  }
}

}  // namespace flotilla
