#pragma once

#include "flotilla/runtime/device/driver.h"

namespace flotilla {

// cuda_driver.cc defines these, or in a build without the toolkit, without_cuda.cc.

// Throws unless that GPU and cuBLAS are there. It takes none of the GPU's memory.
void expect_cuda(int index);

std::unique_ptr<Driver> open_cuda_driver(int index);

inline constexpr Backend kCudaBackend = {"CUDA", open_cuda_driver};

}  // namespace flotilla
