// A device for tests. It needs no hardware, and always exposes the mistakes that a GPU would expose
// only sometimes. The host cannot touch its memory, its kernels may not hold host addresses, new
// memory is full of NaN, and queued work is done as late as the rules allow.
#pragma once

#include <functional>
#include <span>

#include "flotilla/runtime/device/grid_device.h"

namespace flotilla {

// The place of a test device. Each kind is a separate device.
class TestPlace : public Place {
 public:
  // kLazy does all work as late as it can. kEagerUploads and kEagerKernels do one queue's work at
  // once, ahead of the others. kOneMebibyte is lazy, and has only that much memory.
  enum Kind { kLazy, kEagerUploads, kEagerKernels, kOneMebibyte };

  explicit TestPlace(Kind kind = kLazy);
};

// What a test device has been asked to do.
struct DeviceCounts {
  int64_t allocations = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
  int64_t waits = 0;  // The calls that could have blocked the host on a GPU.
};

// Returns the device's counts, and sets them back to 0.
DeviceCounts take_counts(const TestPlace& place);

// Computes the product as BLAS defines it, with plain loops.
void reference_blas(Arithmetic arithmetic, const BlasProduct& product);

// Queues kernels on the current test device, after checking that they hold no host address.
struct TestGrid {
  template <typename Body>
  static void launch(int64_t count, Body body) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&body);
    expect_no_host_address(std::as_bytes(std::span(&body, 1)));
#endif
    queue(count, body);
  }

  static void expect_no_host_address(std::span<const std::byte> bytes);
  static void queue(int64_t count, std::function<void(int64_t)> body);
};

using TestDevice = GridDevice<TestGrid>;

}  // namespace flotilla
