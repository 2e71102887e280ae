// The other tests rest on the test device noticing these mistakes.
#include "flotilla/tests/support/test_device.h"

#include <cmath>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

class TestDeviceCatches : public ::testing::Test {
 protected:
  Accelerator* device_ = Accelerator::at(TestPlace());
  Tensor host_tensor_ = Tensor::from<double>({2}, {1, 2});
  Tensor device_tensor_ = transfer_to(host_tensor_, device_);
};

TEST_F(TestDeviceCatches, ATensorInTheWrongMemory) {
  EXPECT_FAILS(kInternal, "a copy is missing", device_tensor_.to_vector<double>());
  EXPECT_FAILS(kInternal, "a copy is missing", bytes_of(device_tensor_));
  const DeviceGuard on_device(device_);
  EXPECT_FAILS(kInternal, "a copy is missing", data<double>(host_tensor_));
}

TEST_F(TestDeviceCatches, AKernelThatHoldsAHostAddress) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "the compiler cannot tell a body's addresses from its padding";
#endif
  const double* from = data<double>(host_tensor_);
  const DeviceGuard on_device(device_);
  auto* to = mutable_data<double>(device_tensor_);
  EXPECT_FAILS(kInternal, "an address of the host's",
               TestDevice::for_each(2, [=](int64_t i) { to[i] = from[i]; }));
}

TEST_F(TestDeviceCatches, TheHostReadingItsMemory) {
  const DeviceGuard on_device(device_);
  const volatile double* elements = data<double>(device_tensor_);
  EXPECT_DEATH(static_cast<void>(*elements + 1), "");
}

TEST_F(TestDeviceCatches, AReadBeforeTheWait) {
  const Tensor back = start_download(device_tensor_);
  EXPECT_TRUE(std::isnan(back.values<double>()[0]));
  device_->wait_for_downloads();
  EXPECT_THAT(numbers_in(back), ElementsAre(1, 2));
}

}  // namespace
}  // namespace flotilla
