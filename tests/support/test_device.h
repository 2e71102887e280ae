// A device for tests, which needs no hardware and punishes what a GPU would only sometimes. The
// host cannot touch its memory, its kernels may not hold host addresses, new memory is full of NaN,
// and queued work is done as late as the rules allow.
#pragma once

#include <functional>
#include <span>

#include "flotilla/runtime/device/grid_device.h"

namespace flotilla {

class TestPlace : public Place {
 public:
  // In the second and third, one queue runs ahead of the others.
  enum Kind { kLazy, kEagerUploads, kEagerKernels, kOneMebibyte };

  explicit TestPlace(Kind kind = kLazy);
};

// What a test device has been asked to do.
struct DeviceCounts {
  int64_t allocations = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
  int64_t waits = 0;  // That could have blocked.
};

DeviceCounts take_counts(const TestPlace& place);

// The product as BLAS defines it.
void reference_blas(Arithmetic arithmetic, const BlasProduct& product);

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
