#include "flotilla/runtime/device/memory_cache.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

Driver::Memory memory_for(MemoryCache::Use use) {
  return use == MemoryCache::Use::kResult || use == MemoryCache::Use::kUploaded
             ? Driver::Memory::kDevice
             : Driver::Memory::kPinned;
}

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Buffer MemoryCache::take(Use use, size_t bytes) {
  const Allocation allocation = find_or_allocate(use, size_class(bytes));
  return {{allocation.address, [this, allocation](std::byte*) { give_back(allocation); }},
          allocation.capacity};
}

void MemoryCache::begin_run() {
  const MutexLock lock(mutex_);
  driver_.record_event(next_event_);
  next_event_ = (next_event_ + 1) % Driver::kEvents;
  driver_.wait_for_event(next_event_);
  make_idle(deferred_[next_event_]);
}

MemoryCache::Allocation MemoryCache::find_or_allocate(Use use, size_t capacity) {
  const MutexLock lock(mutex_);
  // The number of distinct ids varies from batch to batch, so a somewhat larger buffer will do.
  const auto end = idle_.upper_bound({use, 2 * capacity});
  for (auto entry = idle_.lower_bound({use, capacity}); entry != end; ++entry) {
    if (entry->second.empty()) continue;
    const Allocation allocation{use, entry->first.second, entry->second.back()};
    entry->second.pop_back();
    return allocation;
  }
  const bool is_on_device = memory_for(use) == Driver::Memory::kDevice;
  std::byte* address = driver_.allocate(memory_for(use), capacity);
  if (address == nullptr) {
    release_idle();
    address = driver_.allocate(memory_for(use), capacity);
  }
  if (address == nullptr && !is_on_device) {
    fail(ErrorCode::kOutOfMemory, "cannot pin {:.1f} MiB of host memory for copies with {}",
         mebibytes(capacity), driver_.name());
  }
  if (address == nullptr) {
    fail(
        ErrorCode::kOutOfMemory,
        "{} is out of memory: this process holds {:.1f} MiB there and needs {:.1f} MiB more; use a "
        "smaller batch or model, or a GPU that nothing else is using",
        driver_.name(), mebibytes(device_bytes_), mebibytes(capacity));
  }
  if (is_on_device) device_bytes_ += capacity;
  return {use, capacity, address};
}

void MemoryCache::give_back(const Allocation& allocation) {
  const MutexLock lock(mutex_);
  if (allocation.use == Use::kUploaded || allocation.use == Use::kToUpload) {
    deferred_[next_event_].push_back(allocation);
  } else {
    idle_[{allocation.use, allocation.capacity}].push_back(allocation.address);
  }
}

void MemoryCache::make_idle(std::vector<Allocation>& allocations) {
  for (const Allocation& allocation : allocations)
    idle_[{allocation.use, allocation.capacity}].push_back(allocation.address);
  allocations.clear();
}

// Returns every freed buffer to the driver. The compute queue waits for every upload, so once it
// has finished, no deferred buffer is in use.
void MemoryCache::release_idle() {
  driver_.finish(Driver::Queue::kCompute);
  for (std::vector<Allocation>& allocations : deferred_) make_idle(allocations);
  for (auto& [key, addresses] : idle_) {
    const auto [use, capacity] = key;
    const Driver::Memory memory = memory_for(use);
    while (!addresses.empty()) {
      driver_.release(memory, addresses.back());
      addresses.pop_back();
      if (memory == Driver::Memory::kDevice) device_bytes_ -= capacity;
    }
  }
}

}  // namespace flotilla
