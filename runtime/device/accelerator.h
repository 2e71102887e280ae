#pragma once

#include <memory>
#include <span>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/device/memory_cache.h"
#include "flotilla/runtime/tensor/device_memory.h"

namespace flotilla {

// A device with memory of its own, such as a GPU. It keeps copies in the right order with kernels,
// and lets the two overlap.
//
// There is one for each place, which all the executors of a process share and which is never
// destroyed. It is thread-safe. Wherever one is passed by pointer, null stands for the host.
class Accelerator final : public DeviceMemory {
 public:
  // Returns the place's accelerator, or null for the CPU. The first call for a place opens its
  // device, and throws if that is missing.
  static Accelerator* at(const Place& place);

  // Returns the accelerator that this thread's kernel computes on. There must be one.
  static Accelerator& current();

  explicit Accelerator(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  Driver& driver() { return *driver_; }

  // An executor calls this before each run. See MemoryCache::begin_run.
  void begin_run() { cache_.begin_run(); }

  Buffer allocate(size_t bytes) override;
  void copy(std::byte* to, const std::byte* from, size_t bytes) override;
  Buffer upload(std::span<const std::byte> bytes) override;
  Buffer start_download(std::shared_ptr<const std::byte> source, size_t bytes) override;
  void wait_for_downloads() override;

 private:
  std::unique_ptr<Driver> driver_;
  MemoryCache cache_{*driver_};
  Mutex mutex_;
  // The source and target of each unfinished download, held so that neither is reused or written.
  std::vector<std::shared_ptr<const std::byte>> in_flight_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla
