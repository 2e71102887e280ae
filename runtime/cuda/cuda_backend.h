// The CUDA backend. cuda_driver.cc defines these functions, or without_cuda.cc does in a build
// without the toolkit.
#pragma once

#include "flotilla/runtime/device/driver.h"

namespace flotilla {

// Throws kConfiguration unless this GPU and cuBLAS are there, and the GPU runs this build's code.
// It then resets this process's use of the GPU, so call it only in a process that computes nothing.
void expect_cuda(int index);

std::unique_ptr<Driver> open_cuda_driver(int index);

inline constexpr Backend kCudaBackend = {"CUDA", open_cuda_driver};

}  // namespace flotilla
