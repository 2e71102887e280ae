#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace flotilla {

inline constexpr size_t kCacheLineBytes = 64;

struct FreeMemory {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using AlignedMemory = std::unique_ptr<std::byte[], FreeMemory>;

// It starts on a cache line. A large block asks for huge pages, which spare most misses of the TLB.
// Throws if there is no memory.
AlignedMemory allocate_aligned(size_t bytes);

}  // namespace flotilla
