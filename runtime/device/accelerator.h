#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "flotilla/runtime/device/memory_cache.h"
#include "flotilla/runtime/tensor/device_memory.h"

namespace flotilla {

// A device with memory of its own, as a process's executors share it. It keeps copies in the right
// order with kernels, and lets them overlap. Thread-safe. Wherever one is passed by pointer, null
// stands for the host.
class Accelerator final : public DeviceMemory {
 public:
  // The first call for a place opens the device, which stays open.
  static Accelerator* at(const Place& place);

  static Accelerator& current();

  explicit Accelerator(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  Driver& driver() { return *driver_; }

  void begin_run() { cache_.begin_run(); }

  Buffer allocate(size_t bytes) override;
  void copy(std::byte* to, const std::byte* from, size_t bytes) override;
  Buffer upload(std::span<const std::byte> bytes) override;
  Buffer start_download(std::shared_ptr<const std::byte> source, size_t bytes) override;
  void wait_for_downloads() override;

 private:
  std::unique_ptr<Driver> driver_;
  MemoryCache cache_{*driver_};
  std::mutex mutex_;
  // Both ends of each download, so that neither is reused or written. Guarded by mutex_.
  std::vector<std::shared_ptr<const std::byte>> in_flight_;
};

}  // namespace flotilla
