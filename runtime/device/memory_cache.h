#pragma once

#include <array>
#include <map>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/device/driver.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {

// Keeps a device's freed buffers for reuse, because the driver is slow to allocate one, and waits
// for the device to free one. Its Accelerator owns it. It is thread-safe, and must outlive its
// buffers.
class MemoryCache {
 public:
  // A buffer is freed when its last use has been queued, which may be long before that use is done.
  // Whether it can be reused at once depends on who will write it first.
  enum class Use {
    // Device memory that the compute queue writes. That queue comes after its own earlier work, so
    // the buffer is reused at once.
    kResult,
    // Device memory that the upload queue writes, which could overtake a kernel that still reads
    // it. So its reuse is deferred for two runs.
    kUploaded,
    // Pinned memory that the host writes, which could overtake an upload that still reads it. So
    // its reuse is deferred for two runs.
    kToUpload,
    // Pinned memory that the download queue writes. It is not freed before that has finished, so it
    // is reused at once.
    kDownloaded,
  };

  explicit MemoryCache(Driver& driver) : driver_(driver) {}

  // Returns a buffer of at least `bytes`. Throws kOutOfMemory if there is no room even after the
  // idle buffers have been released.
  Buffer take(Use use, size_t bytes);

  // Allows the reuse of the deferred buffers that were freed before the previous call. It blocks
  // only if the device is still that far behind.
  void begin_run();

 private:
  struct Allocation {
    Use use;
    size_t capacity;
    std::byte* address;
  };

  Allocation find_or_allocate(Use use, size_t capacity);
  void give_back(const Allocation& allocation);
  void make_idle(std::vector<Allocation>& allocations) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void release_idle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Driver& driver_;
  Mutex mutex_;
  // The buffers that may be reused, by use and capacity.
  std::map<std::pair<Use, size_t>, std::vector<std::byte*>> idle_ ABSL_GUARDED_BY(mutex_);
  // The freed buffers that may still be in use, by the event that is recorded after their last use.
  std::array<std::vector<Allocation>, Driver::kEvents> deferred_ ABSL_GUARDED_BY(mutex_);
  int next_event_ ABSL_GUARDED_BY(mutex_) = 0;
  // How much device memory the driver has given, whether it is in use or idle.
  size_t device_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace flotilla
