// The few things that a kind of accelerator must do. All else is built on them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "flotilla/runtime/device/blas_product.h"
#include "flotilla/runtime/place.h"

namespace flotilla {

// One device. Any thread may call it, and a failure is an Error.
class Driver {
 public:
  enum class Memory { kDevice, kPinned };

  // Each does its work later and in order, with no regard for the others.
  enum class Queue { kCompute, kUpload, kDownload };
  static constexpr int kQueues = 3;
  static constexpr int kMarks = 2;

  virtual ~Driver() = default;

  // Such as "GPU 0 (NVIDIA T4)".
  virtual std::string name() const = 0;

  // Null if there is no room.
  virtual std::byte* allocate(Memory memory, size_t bytes) = 0;
  virtual void release(Memory memory, std::byte* address) = 0;

  // The queue gives the direction. The host's side must be pinned, and kCompute stays on the
  // device.
  virtual void copy(Queue queue, std::byte* to, const std::byte* from, size_t bytes) = 0;

  // In the compute queue. No size is 0.
  virtual void multiply(Arithmetic arithmetic, const BlasProduct& product) = 0;
  virtual bool multiplies_bfloat16() const = 0;

  // What `later` is given from now on waits for what `earlier` has been given so far.
  virtual void order(Queue later, Queue earlier) = 0;

  // These two block. A mark is what the compute queue had been given when it was last set, if ever.
  virtual void finish(Queue queue) = 0;
  virtual void await_mark(int mark) = 0;
  virtual void set_mark(int mark) = 0;
};

// A kind of accelerator.
struct Backend {
  const char* name;
  // Throws kConfiguration if there is no such device.
  std::unique_ptr<Driver> (*open)(int index);
};

struct PlaceAccess {
  // Null for the CPU.
  static const Backend* backend(const Place& place) { return place.backend_; }
  static int index(const Place& place) { return place.index_; }
};

}  // namespace flotilla
