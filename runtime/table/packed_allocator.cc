#include "flotilla/runtime/table/packed_allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {
namespace {

constexpr size_t kLeastChunkBytes = size_t{64} << 10;
constexpr size_t kMostChunkBytes = size_t{6} << 20;  // An index's slots fill it exactly.

// A growing table never asks for an outgrown size again, and malloc would keep that memory
// resident.
void discard_pages(std::span<std::byte> memory) {
  const auto page_bytes = static_cast<size_t>(getpagesize());
  void* start = memory.data();
  size_t bytes = memory.size();
  if (std::align(page_bytes, page_bytes, start, bytes) != nullptr)
    madvise(start, bytes / page_bytes * page_bytes, MADV_DONTNEED);
}

// The chunks for arrays of one size. Each new one is as large as the others together.
class Chunks {
 public:
  std::byte* take(size_t array_bytes) {
    if (with_room_.empty()) add_chunk(array_bytes);
    // Filling the lowest chunk first lets the others become empty.
    Chunk& chunk = chunks_.at(*with_room_.begin());
    std::byte* array = chunk.idle.back();
    chunk.idle.pop_back();
    if (chunk.idle.empty()) with_room_.erase(with_room_.begin());
    return array;
  }

  void give_back(std::byte* array, size_t array_bytes) {
    const auto entry = std::prev(chunks_.upper_bound(array));
    auto& [start, chunk] = *entry;
    chunk.idle.push_back(array);
    with_room_.insert(start);
    if (chunk.idle.size() < chunk.arrays) return;
    total_bytes_ -= chunk.arrays * array_bytes;
    with_room_.erase(start);
    discard_pages({start, chunk.arrays * array_bytes});
    chunks_.erase(entry);
  }

 private:
  struct Chunk {
    AlignedMemory memory;
    size_t arrays;
    std::vector<std::byte*> idle = {};
  };

  void add_chunk(size_t array_bytes) {
    const size_t arrays = std::max<size_t>(
        std::clamp(total_bytes_, kLeastChunkBytes, kMostChunkBytes) / array_bytes, 1);
    Chunk chunk{allocate_aligned(arrays * array_bytes), arrays};
    std::byte* start = chunk.memory.get();
    for (size_t i = arrays; i-- > 0;) chunk.idle.push_back(start + i * array_bytes);
    chunks_.emplace(start, std::move(chunk));
    with_room_.insert(start);
    total_bytes_ += arrays * array_bytes;
  }

  std::map<std::byte*, Chunk> chunks_;  // By their addresses.
  std::set<std::byte*> with_room_;
  size_t total_bytes_ = 0;
};

struct PackedMemory {
  Mutex mutex;
  std::map<size_t, Chunks> by_size ABSL_GUARDED_BY(mutex);
};

// It is never destroyed, because tables with static storage may outlive any owner.
PackedMemory& packed_memory() {
  static auto* const instance = new PackedMemory;
  return *instance;
}

}  // namespace

void* allocate_packed(size_t bytes) {
  PackedMemory& memory = packed_memory();
  const MutexLock lock(memory.mutex);
  return memory.by_size[size_class(bytes)].take(size_class(bytes));
}

void free_packed(void* array, size_t bytes) {
  PackedMemory& memory = packed_memory();
  const MutexLock lock(memory.mutex);
  memory.by_size[size_class(bytes)].give_back(static_cast<std::byte*>(array), size_class(bytes));
}

}  // namespace flotilla
