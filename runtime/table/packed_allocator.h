// Memory for a table's many small arrays, which every look-up reads at random.
//
// malloc would scatter them over small pages, and a look-up would then spend most of its time on
// misses of the TLB. This packs arrays of one size into chunks, of which the large have huge pages.
#pragma once

#include <cstddef>

namespace flotilla {

// Any thread may call these. A chunk goes back to the system when its last array does.
void* allocate_packed(size_t bytes);
void free_packed(void* array, size_t bytes);

// The same, for the standard containers.
template <typename T>
struct PackedAllocator {
  using value_type = T;

  PackedAllocator() = default;
  template <typename Other>
  explicit PackedAllocator(const PackedAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_packed(count * kElementBytes)); }
  void deallocate(T* array, size_t count) {
    free_packed(static_cast<void*>(array), count * kElementBytes);
  }
  bool operator==(const PackedAllocator&) const = default;

  static constexpr size_t kElementBytes = sizeof(T);
};

}  // namespace flotilla
