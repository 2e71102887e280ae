#pragma once

#include <cublas_v2.h>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/device/blas_product.h"

namespace flotilla {

// Queues matrix products in one stream of the current GPU. The GPU's driver owns it, and any thread
// may call it. cuBLAS is loaded on first use, so that a process without a GPU neither needs nor
// maps the library.
class Cublas {
 public:
  // Loads the library, or throws kConfiguration if it is missing.
  static void load();

  explicit Cublas(cudaStream_t stream);

  void multiply(Arithmetic arithmetic, const BlasProduct& product);

 private:
  Mutex mutex_;
  cublasHandle_t handle_ ABSL_GUARDED_BY(mutex_) = nullptr;  // It lasts as long as the process.
};

}  // namespace flotilla
