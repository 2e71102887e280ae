#pragma once

#include "flotilla/runtime/base/environment.h"
#include "flotilla/tests/support/test_device.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {

// Skips the test if there is no GPU, or fails it if FLOTILLA_TEST_NEEDS_GPU is set. Call it from
// SetUp.
inline void skip_without_gpu() {
  if (cuda_device_count() != 0) return;
  if (environment("FLOTILLA_TEST_NEEDS_GPU")) FAIL() << "there is no GPU";
  GTEST_SKIP() << "there is no GPU";
}

struct NamedDevice {
  std::string name;
  Place place;
};

// A fixture whose tests run on the test device, and on GPU 0 if there is one.
class OnEachDevice : public ::testing::TestWithParam<NamedDevice> {
 protected:
  static bool is_gpu() { return GetParam().name == "Cuda"; }
  static const Place& place() { return GetParam().place; }

  // Returns a place for each way in which the device can order its work.
  static std::vector<Place> every_order() {
    if (is_gpu()) return {place()};
    return {place(), TestPlace(TestPlace::kEagerUploads), TestPlace(TestPlace::kEagerKernels)};
  }

  void SetUp() override {
    if (is_gpu()) skip_without_gpu();
  }
};

#define INSTANTIATE_ON_EACH_DEVICE(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(Devices, suite,                                           \
                           ::testing::Values(NamedDevice{"TestDevice", TestPlace()}, \
                                             NamedDevice{"Cuda", CUDAPlace(0)}),     \
                           [](const auto& test) { return test.param.name; })

}  // namespace flotilla
