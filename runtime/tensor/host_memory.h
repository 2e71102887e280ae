// Host memory for tensors and tables. Any thread may call these functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace flotilla {

inline constexpr size_t kCacheLineBytes = 64;

struct FreeMemory {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using AlignedMemory = std::unique_ptr<std::byte[], FreeMemory>;

// Allocates memory that starts on a cache line, or throws kOutOfMemory. A large block asks for huge
// pages, which spare most misses of the TLB.
AlignedMemory allocate_aligned(size_t bytes);

// The memory of a tensor, on the host or on a device. It goes back to the pool that it came from
// when the last copy of `memory` is dropped.
struct Buffer {
  std::shared_ptr<std::byte> memory;  // Aligned to a cache line, and not initialised.
  size_t capacity = 0;
};

// Rounds a size up to the capacity of a buffer. There are four capacities for each power of two, so
// at most a fifth is wasted, and batches of nearly equal size reuse each other's buffers.
size_t size_class(size_t bytes);

// Returns a host buffer of at least `bytes`. Freed buffers are kept for reuse, so a steady training
// step asks the system for none.
Buffer take_buffer(size_t bytes);

// Returns how many buffers `take_buffer` has had to ask the system for.
int64_t system_allocation_count();

}  // namespace flotilla
