// The only CUDA kernel, which runs any body over a grid of indices. Only nvcc can compile this
// file.
#pragma once

#include <algorithm>

#include "flotilla/runtime/cuda/cuda_driver.h"
#include "flotilla/runtime/device/grid_device.h"

namespace flotilla {

inline constexpr int kThreadsInBlock = 256;

template <typename Body>
__global__ void __launch_bounds__(kThreadsInBlock) run_over_grid(int64_t count, Body body) {
  const int64_t threads = int64_t{gridDim.x} * kThreadsInBlock;
  for (int64_t i = int64_t{blockIdx.x} * kThreadsInBlock + threadIdx.x; i < count; i += threads)
    body(i);
}

struct CudaGrid {
  template <typename Body>
  static void launch(int64_t count, Body body) {
    constexpr int64_t kMostBlocks = 1 << 16;
    const auto blocks = static_cast<unsigned>(
        std::min((count + kThreadsInBlock - 1) / kThreadsInBlock, kMostBlocks));
    run_over_grid<<<blocks, kThreadsInBlock, 0, cuda_compute_stream()>>>(count, body);
    check_cuda(cudaGetLastError(), "launching a kernel");
  }
};

using CudaDevice = GridDevice<CudaGrid>;

}  // namespace flotilla
