// Takes the place of cuda_driver.cc in a build without the CUDA toolkit.
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/cuda/cuda_backend.h"

namespace flotilla {

void expect_cuda(int index) {
  fail(ErrorCode::kConfiguration,
       "cannot use GPU {}: this Flotilla was built without CUDA; build it again with the CUDA "
       "toolkit's nvcc on the PATH, or use the CPU",
       index);
}

std::unique_ptr<Driver> open_cuda_driver(int index) {
  expect_cuda(index);
  return nullptr;
}

int cuda_device_count() { return 0; }

}  // namespace flotilla
