// What launching a kernel needs of the CUDA driver.
#pragma once

#include <cuda_runtime_api.h>

namespace flotilla {

// Selects the current accelerator's GPU for this thread, and gives its compute queue.
cudaStream_t cuda_compute_stream();

// Throws unless `call` succeeded.
void check_cuda(cudaError_t status, const char* call);

}  // namespace flotilla
