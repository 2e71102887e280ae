#include "flotilla/runtime/tensor/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <map>
#include <vector>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/mutex.h"

namespace flotilla {
namespace {

constexpr size_t kMostIdleBytes = size_t{256} << 20;

// Keeps freed buffers for reuse, up to kMostIdleBytes in all. It is thread-safe.
class BufferPool {
 public:
  std::byte* take(size_t capacity) {
    {
      const MutexLock lock(mutex_);
      if (std::vector<std::byte*>& idle = idle_[capacity]; !idle.empty()) {
        std::byte* memory = idle.back();
        idle.pop_back();
        idle_bytes_ -= capacity;
        return memory;
      }
    }
    ++allocations_;
    return allocate_aligned(capacity).release();
  }

  void give_back(std::byte* memory, size_t capacity) {
    {
      const MutexLock lock(mutex_);
      if (idle_bytes_ + capacity <= kMostIdleBytes) {
        idle_[capacity].push_back(memory);
        idle_bytes_ += capacity;
        return;
      }
    }
    std::free(memory);
  }

  int64_t allocations() const { return allocations_; }

 private:
  Mutex mutex_;
  std::map<size_t, std::vector<std::byte*>> idle_ ABSL_GUARDED_BY(mutex_);  // By capacity.
  size_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<int64_t> allocations_ = 0;
};

// The pool is never destroyed, because tensors with static storage may outlive any owner.
BufferPool& pool() {
  static auto* const instance = new BufferPool;
  return *instance;
}

}  // namespace

AlignedMemory allocate_aligned(size_t bytes) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  const bool is_large = bytes >= kHugePageBytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePageBytes : kCacheLineBytes, bytes) != 0)
    fail(ErrorCode::kOutOfMemory, "cannot allocate {} bytes", bytes);
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return AlignedMemory(static_cast<std::byte*>(memory));
}

size_t size_class(size_t bytes) {
  const size_t step = std::max(kCacheLineBytes, std::bit_floor(bytes) / 4);
  return std::max(step, (bytes + step - 1) / step * step);
}

Buffer take_buffer(size_t bytes) {
  const size_t capacity = size_class(bytes);
  const auto give_back = [capacity](std::byte* memory) { pool().give_back(memory, capacity); };
  return {std::shared_ptr<std::byte>(pool().take(capacity), give_back), capacity};
}

int64_t system_allocation_count() { return pool().allocations(); }

}  // namespace flotilla
