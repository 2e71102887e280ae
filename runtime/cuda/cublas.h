#pragma once

#include <cublas_v2.h>

#include <mutex>

#include "flotilla/runtime/device/blas_product.h"

namespace flotilla {

// Products in one stream of the current device, for any thread. The library is loaded on first use,
// so that a process without a GPU neither needs nor maps it.
class Cublas {
 public:
  // Throws if the library is missing.
  static void load();

  explicit Cublas(cudaStream_t stream);

  void multiply(Arithmetic arithmetic, const BlasProduct& product);

 private:
  std::mutex mutex_;
  cublasHandle_t handle_ = nullptr;  // It lasts as long as the process.
};

}  // namespace flotilla
