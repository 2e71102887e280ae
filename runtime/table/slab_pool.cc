#include "flotilla/runtime/table/slab_pool.h"

#include <algorithm>

namespace flotilla {
namespace {

constexpr size_t kSmallestChunk = size_t{64} << 10;
constexpr size_t kLargestChunk = size_t{32} << 20;

}  // namespace

SlabPool::SlabPool(size_t slab_bytes)
    : slab_bytes_((slab_bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes) {}

// A chunk is used from its start, so the system backs its end with real memory only when that is
// needed.
std::byte* SlabPool::take() {
  if (idle_.empty()) {
    const size_t bytes =
        std::max(slab_bytes_, std::clamp(total_bytes_, kSmallestChunk, kLargestChunk));
    std::byte* chunk = chunks_.emplace_back(allocate_aligned(bytes)).get();
    total_bytes_ += bytes;
    for (size_t slab = bytes / slab_bytes_; slab-- > 0;)
      idle_.push_back(chunk + slab * slab_bytes_);
  }
  std::byte* slab = idle_.back();
  idle_.pop_back();
  return slab;
}

}  // namespace flotilla
