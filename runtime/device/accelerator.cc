#include "flotilla/runtime/device/accelerator.h"

#include <algorithm>
#include <map>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

struct OpenAccelerators {
  Mutex mutex;
  std::map<std::pair<const Backend*, int>, Accelerator> by_place ABSL_GUARDED_BY(mutex);
};

}  // namespace

Accelerator* Accelerator::at(const Place& place) {
  const Backend* backend = PlaceAccess::backend(place);
  if (backend == nullptr) return nullptr;
  // It is never destroyed, because tensors with static storage may outlive any owner.
  static OpenAccelerators& opened = *new OpenAccelerators;
  const MutexLock lock(opened.mutex);
  const int index = PlaceAccess::index(place);
  const std::pair key(backend, index);
  if (const auto found = opened.by_place.find(key); found != opened.by_place.end())
    return &found->second;
  Accelerator& accelerator = opened.by_place.emplace(key, backend->open(index)).first->second;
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
  const MutexLock lock(mutex_);
  in_flight_.push_back(std::move(source));
  in_flight_.push_back(target.memory);
  return target;
}

void Accelerator::wait_for_downloads() {
  std::vector<std::shared_ptr<const std::byte>> finishing;
  {
    const MutexLock lock(mutex_);
    finishing.swap(in_flight_);
  }
  driver_->finish(Driver::Queue::kDownload);
}

}  // namespace flotilla
