// A hash index of a stored page's ids, which lets a reader find a row in a mapped file. Models hold
// these indexes, so nothing here may change. docs/formats.md describes them.
#pragma once

#include <cstring>
#include <optional>
#include <span>

#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// It refers to the bytes of the ids and of the slots, which need not be aligned. Whatever those
// hold, it reads nothing outside them, and gives no row that the page lacks.
class PageIndex {
 public:
  // A slot holds 0, or else a row's number plus 1 in these low bits, under some bits of its hash.
  static constexpr int kRowBits = 21;
  static constexpr uint32_t kRowMask = (uint32_t{1} << kRowBits) - 1;

  // Returns the slots for these ids, as a list of int32. Throws kBadData if they are too many.
  static Tensor make_slots(std::span<const int64_t> ids);

  static uint64_t hash_of(int64_t id) {
    const uint64_t mixed = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
  }

  // There must be at least one slot.
  PageIndex(std::span<const std::byte> ids, std::span<const std::byte> slots)
      : ids_(ids.data()),
        slots_(slots.data()),
        row_count_(ids.size() / sizeof(int64_t)),
        slot_count_(slots.size() / sizeof(uint32_t)) {}

  void prefetch_slot(uint64_t hash) const {
    prefetch_line(slots_ + first_slot(hash, slot_count_) * sizeof(uint32_t));
  }

  // Returns the row that `find` will most likely give, and prefetches its id.
  std::optional<uint32_t> likely_row(uint64_t hash) const {
    return probe(hash, [&](uint32_t row) {
      prefetch_line(ids_ + row * sizeof(int64_t));
      return true;
    });
  }

  std::optional<uint32_t> find(int64_t id, uint64_t hash) const {
    return probe(hash, [&](uint32_t row) { return element<int64_t>(ids_, row) == id; });
  }

 private:
  static size_t first_slot(uint64_t hash, size_t slots) { return (hash >> 32) * slots >> 32; }
  static uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash) & ~kRowMask; }

  template <typename T>
  static T element(const std::byte* list, size_t position) {
    T value;
    std::memcpy(&value, list + position * sizeof value, sizeof value);
    return value;
  }

  template <typename Accept>
  std::optional<uint32_t> probe(uint64_t hash, Accept accept) const {
    size_t at = first_slot(hash, slot_count_);
    for (size_t left = slot_count_; left > 0; --left, at = at + 1 == slot_count_ ? 0 : at + 1) {
      const auto slot = element<uint32_t>(slots_, at);
      if (slot == 0) break;
      const uint32_t row = (slot & kRowMask) - 1;
      if ((slot & ~kRowMask) == tag_of(hash) && row < row_count_ && accept(row)) return row;
    }
    return std::nullopt;
  }

  const std::byte* ids_;
  const std::byte* slots_;
  size_t row_count_;
  size_t slot_count_;
};

}  // namespace flotilla
