// Marks that let one source serve every place.
#pragma once

// FLOTILLA_HOST_DEVICE is for a function that kernels call, and FLOTILLA_DEVICE for the body that
// is handed to a primitive.
#ifdef __CUDACC__
#define FLOTILLA_HOST_DEVICE __host__ __device__
#define FLOTILLA_DEVICE __device__
#else
#define FLOTILLA_HOST_DEVICE
#define FLOTILLA_DEVICE
#endif
