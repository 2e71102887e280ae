#include "flotilla/runtime/tensor/buffer_pool.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "flotilla/runtime/tensor/aligned_memory.h"

namespace flotilla {
namespace {

constexpr size_t kMostIdleBytes = size_t{256} << 20;

class BufferPool {
 public:
  std::byte* take(size_t capacity) {
    {
      const std::lock_guard lock(mutex_);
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
      const std::lock_guard lock(mutex_);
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
  std::mutex mutex_;
  std::map<size_t, std::vector<std::byte*>> idle_;  // Guarded by mutex_.
  size_t idle_bytes_ = 0;                           // Guarded by mutex_.
  std::atomic<int64_t> allocations_ = 0;
};

// Never destroyed, because tensors with static storage may outlive any owner.
BufferPool& pool() {
  static auto* const instance = new BufferPool;
  return *instance;
}

}  // namespace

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
