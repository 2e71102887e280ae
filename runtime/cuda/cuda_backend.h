#pragma once

#include "flotilla/runtime/device/driver.h"

namespace flotilla {

// cuda_driver.cc defines it, or in a build without the toolkit, without_cuda.cc.
std::unique_ptr<Driver> open_cuda_driver(int index);

inline constexpr Backend kCudaBackend = {"CUDA", open_cuda_driver};

}  // namespace flotilla
