// The few operations that a kind of accelerator must supply. The rest of this folder is built on
// them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "flotilla/runtime/device/blas_product.h"
#include "flotilla/runtime/place.h"

namespace flotilla {

// Controls one device. Its Accelerator owns it. Any thread may call it, and a failure throws an
// Error.
class Driver {
 public:
  // Pinned memory is host memory that the device can copy to and from while the host goes on.
  enum class Memory { kDevice, kPinned };

  // A queue, which CUDA calls a stream, does its work later and in order. Queues do not wait for
  // each other unless `order` tells them to.
  enum class Queue { kCompute, kUpload, kDownload };
  static constexpr int kQueues = 3;

  // The number of events that `record_event` offers.
  static constexpr int kEvents = 2;

  virtual ~Driver() = default;

  // Returns text such as "GPU 0 (NVIDIA T4)".
  virtual std::string name() const = 0;

  // Returns null if there is no room.
  virtual std::byte* allocate(Memory memory, size_t bytes) = 0;
  virtual void release(Memory memory, std::byte* address) = 0;

  // Queues a copy. The queue gives its direction, and one in kCompute stays within the device. Host
  // memory must be pinned.
  virtual void copy(Queue queue, std::byte* to, const std::byte* from, size_t bytes) = 0;

  // Queues a product in the compute queue. None of its sizes may be 0.
  virtual void multiply(Arithmetic arithmetic, const BlasProduct& product) = 0;
  virtual bool multiplies_bfloat16() const = 0;

  // Makes the work that `later` is given from now on wait for the work that `earlier` has been
  // given so far.
  virtual void order(Queue later, Queue earlier) = 0;

  // Blocks until the queue has done all its work.
  virtual void finish(Queue queue) = 0;

  // Blocks until the compute queue has done the work that it had been given when the event was last
  // recorded. It returns at once if the event was never recorded.
  virtual void wait_for_event(int event) = 0;

  // Records an event, from 0 to kEvents - 1, at the present end of the compute queue.
  virtual void record_event(int event) = 0;
};

// A kind of accelerator, such as CUDA. Each is a constant, and its address identifies it.
struct Backend {
  const char* name;

  // Opens the device of this number. Throws kConfiguration if there is no such device.
  std::unique_ptr<Driver> (*open)(int index);
};

// What the library reads from a Place beyond its public interface.
struct PlaceAccess {
  // Returns null for the CPU.
  static const Backend* backend(const Place& place) { return place.backend_; }
  static int index(const Place& place) { return place.index_; }
};

}  // namespace flotilla
