// What launching a kernel needs of the CUDA driver.
#pragma once

#include <cuda_runtime_api.h>

namespace flotilla {

// Selects the current accelerator's GPU for this thread, and returns the stream of its compute
// queue.
cudaStream_t cuda_compute_stream();

// Throws unless `status` is success. `call` names what returned it, for the message.
void check_cuda(cudaError_t status, const char* call);

// Launches an empty kernel on the current GPU. It is compiled for the same GPUs as the others.
void launch_probe_kernel();

}  // namespace flotilla
