#pragma once

// Marks a function that kernels call, so that one source serves every place.
#ifdef __CUDACC__
#define FLOTILLA_HOST_DEVICE __host__ __device__
#else
#define FLOTILLA_HOST_DEVICE
#endif
