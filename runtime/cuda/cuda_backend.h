// The CUDA backend. cuda_driver.cc defines these functions, or without_cuda.cc does in a build
// without the toolkit.
#pragma once

#include "flotilla/runtime/device/driver.h"

namespace flotilla {

// Throws kConfiguration unless this GPU and cuBLAS are there. It takes none of the GPU's memory.
void expect_cuda(int index);

std::unique_ptr<Driver> open_cuda_driver(int index);

inline constexpr Backend kCudaBackend = {"CUDA", open_cuda_driver};

}  // namespace flotilla
