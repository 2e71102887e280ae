// Macros that let one source compile for both the host and a GPU.
#pragma once

// FLOTILLA_HOST_DEVICE goes on a function that kernels call. FLOTILLA_DEVICE goes on a lambda that
// is passed to one of a device's primitives, such as `for_each`.
#ifdef __CUDACC__
#define FLOTILLA_HOST_DEVICE __host__ __device__
#define FLOTILLA_DEVICE __device__
#else
#define FLOTILLA_HOST_DEVICE
#define FLOTILLA_DEVICE
#endif
