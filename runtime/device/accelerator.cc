#include "flotilla/runtime/device/accelerator.h"

#include <algorithm>
#include <map>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

Accelerator* Accelerator::at(const Place& place) {
  const Backend* backend = PlaceAccess::backend(place);
  if (backend == nullptr) return nullptr;
  static std::mutex mutex;
  // Never destroyed, because tensors with static storage may outlive any owner.
  static auto& opened = *new std::map<std::pair<const Backend*, int>, Accelerator>;
  const std::lock_guard lock(mutex);
  const std::pair key(backend, PlaceAccess::index(place));
  if (const auto found = opened.find(key); found != opened.end()) return &found->second;
  Accelerator& accelerator = opened.emplace(key, backend->open(key.second)).first->second;
  log(LogLevel::kInfo, "computing on {}", accelerator.driver().name());
  return &accelerator;
}

Accelerator& Accelerator::current() { return static_cast<Accelerator&>(*current_device); }

Buffer Accelerator::allocate(size_t bytes) { return cache_.take(MemoryCache::Use::kResult, bytes); }

void Accelerator::copy(std::byte* to, const std::byte* from, size_t bytes) {
  driver_->copy(Driver::Queue::kCompute, to, from, bytes);
}

Buffer Accelerator::upload(std::span<const std::byte> bytes) {
  Buffer target = cache_.take(MemoryCache::Use::kUploaded, bytes.size());
  if (bytes.empty()) return target;
  const Buffer staging = cache_.take(MemoryCache::Use::kToUpload, bytes.size());
  std::ranges::copy(bytes, staging.memory.get());
  driver_->copy(Driver::Queue::kUpload, target.memory.get(), staging.memory.get(), bytes.size());
  driver_->order(Driver::Queue::kCompute, Driver::Queue::kUpload);
  return target;
}

Buffer Accelerator::start_download(std::shared_ptr<const std::byte> source, size_t bytes) {
  Buffer target = cache_.take(MemoryCache::Use::kDownloaded, bytes);
  if (bytes == 0) return target;
  driver_->order(Driver::Queue::kDownload, Driver::Queue::kCompute);
  driver_->copy(Driver::Queue::kDownload, target.memory.get(), source.get(), bytes);
  const std::lock_guard lock(mutex_);
  in_flight_.push_back(std::move(source));
  in_flight_.push_back(target.memory);
  return target;
}

void Accelerator::wait_for_downloads() {
  std::vector<std::shared_ptr<const std::byte>> finishing;
  {
    const std::lock_guard lock(mutex_);
    finishing.swap(in_flight_);
  }
  driver_->finish(Driver::Queue::kDownload);
}

}  // namespace flotilla
