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
  const Block block = find_or_allocate(use, size_class(bytes));
  return {{block.address, [this, block](std::byte*) { give_back(block); }}, block.capacity};
}

void MemoryCache::begin_run() {
  const std::lock_guard lock(mutex_);
  driver_.set_mark(next_mark_);
  next_mark_ = (next_mark_ + 1) % Driver::kMarks;
  driver_.await_mark(next_mark_);
  make_idle(resting_[next_mark_]);
}

MemoryCache::Block MemoryCache::find_or_allocate(Use use, size_t capacity) {
  const std::lock_guard lock(mutex_);
  // The number of distinct ids varies from batch to batch, so a somewhat larger buffer will do.
  const auto end = idle_.upper_bound({use, 2 * capacity});
  for (auto entry = idle_.lower_bound({use, capacity}); entry != end; ++entry) {
    if (entry->second.empty()) continue;
    const Block block{use, entry->first.second, entry->second.back()};
    entry->second.pop_back();
    return block;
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

void MemoryCache::give_back(const Block& block) {
  const std::lock_guard lock(mutex_);
  if (block.use == Use::kUploaded || block.use == Use::kToUpload) {
    resting_[next_mark_].push_back(block);
  } else {
    idle_[{block.use, block.capacity}].push_back(block.address);
  }
}

void MemoryCache::make_idle(std::vector<Block>& blocks) {
  for (const Block& block : blocks) idle_[{block.use, block.capacity}].push_back(block.address);
  blocks.clear();
}

// The compute queue follows every upload, so when it has finished nothing needs to rest.
void MemoryCache::release_idle() {
  driver_.finish(Driver::Queue::kCompute);
  for (std::vector<Block>& blocks : resting_) make_idle(blocks);
  for (auto& [kind, addresses] : idle_) {
    const Driver::Memory memory = memory_for(kind.first);
    while (!addresses.empty()) {
      driver_.release(memory, addresses.back());
      addresses.pop_back();
      if (memory == Driver::Memory::kDevice) device_bytes_ -= kind.second;
    }
  }
}

}  // namespace flotilla
