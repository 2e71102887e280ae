#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {

// The memory of one device, as tensors use it. Accelerator implements it. Wherever one is passed by
// pointer, null stands for the host.
//
// A DeviceMemory lasts as long as the process, so tensors point to it without owning it. Any thread
// may call it.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  // Returns uninitialised device memory for kernels to write.
  virtual Buffer allocate(size_t bytes) = 0;

  // Queues a copy within the device, in order with its kernels.
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes) = 0;

  // Returns a copy of host memory on the device. Kernels that are queued from now on may read it.
  virtual Buffer upload(std::span<const std::byte> bytes) = 0;

  // Starts to copy device memory to the host. The returned buffer is pinned, and holds the bytes
  // once `wait_for_downloads` has returned.
  virtual Buffer start_download(std::shared_ptr<const std::byte> source, size_t bytes) = 0;

  // Blocks until every download that has been started is complete.
  virtual void wait_for_downloads() = 0;
};

}  // namespace flotilla
