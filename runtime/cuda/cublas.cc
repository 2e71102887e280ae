#include "flotilla/runtime/cuda/cublas.h"

#include <dlfcn.h>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

void* load_cublas() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  if (void* library = dlopen(name.c_str(), RTLD_NOW)) return library;
  const std::string cause = dlerror();
  // The toolkit's installer does not always tell the loader of its folder.
  if (void* library = dlopen((FLOTILLA_CUDA_LIBRARY_DIR "/" + name).c_str(), RTLD_NOW))
    return library;
  fail(ErrorCode::kConfiguration,
       "cannot load cuBLAS ({}); install CUDA {}'s libraries, or add their folder to "
       "LD_LIBRARY_PATH",
       printable(cause), CUBLAS_VER_MAJOR);
}

// The header overloads cublasGemmEx for C++, so the compiler checks this type against it below.
using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);
using GemmStridedBatchedEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t,
                                                cublasOperation_t, int, int, int, const void*,
                                                const void*, cudaDataType, int, long long,
                                                const void*, cudaDataType, int, long long,
                                                const void*, void*, cudaDataType, int, long long,
                                                int, cublasComputeType_t, cublasGemmAlgo_t);

struct CublasFunctions {
  template <typename Function>
  Function find(const char* name) const {
    if (void* address = dlsym(library, name)) return reinterpret_cast<Function>(address);
    fail(ErrorCode::kConfiguration, "the installed cuBLAS has no {}", name);
  }

#define FLOTILLA_FIND(name, ...) \
  decltype(__VA_ARGS__(&name)) name##_call = find<decltype(__VA_ARGS__(&name))>(#name)

  void* library = load_cublas();
  FLOTILLA_FIND(cublasCreate_v2);
  FLOTILLA_FIND(cublasSetStream_v2);
  FLOTILLA_FIND(cublasGetStatusString);
  FLOTILLA_FIND(cublasGemmEx, static_cast<GemmEx>);
  FLOTILLA_FIND(cublasGemmStridedBatchedEx, static_cast<GemmStridedBatchedEx>);
#undef FLOTILLA_FIND
};

const CublasFunctions& cublas() {
  static const CublasFunctions functions;
  return functions;
}

void check_cublas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    fail(ErrorCode::kOutOfMemory, "the GPU is out of memory: it has none left for {}", call);
  fail(ErrorCode::kInternal, "{} failed: {}", call, cublas().cublasGetStatusString_call(status));
}

cublasOperation_t operation_on(const BlasProduct::Factor& factor) {
  return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

void Cublas::load() { cublas(); }

Cublas::Cublas(cudaStream_t stream) {
  check_cublas(cublas().cublasCreate_v2_call(&handle_), "cublasCreate");
  check_cublas(cublas().cublasSetStream_v2_call(handle_, stream), "cublasSetStream");
}

void Cublas::multiply(Arithmetic arithmetic, const BlasProduct& product) {
  const auto& [count, m, n, k, a, b, c, c_leading, c_stride] = product;
  const bool is_double = arithmetic == Arithmetic::kDouble;
  const cudaDataType result = is_double ? CUDA_R_64F : CUDA_R_32F;
  const cudaDataType factor = arithmetic == Arithmetic::kBfloat16 ? CUDA_R_16BF : result;
  cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (arithmetic == Arithmetic::kTf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  // The two scalars are of the result's type.
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto scalar = [&](int value) {
    return is_double ? static_cast<const void*>(&kDoubles[value]) : &kFloats[value];
  };
  const MutexLock lock(mutex_);
  if (count == 1) {
    check_cublas(
        cublas().cublasGemmEx_call(handle_, operation_on(a), operation_on(b), m, n, k, scalar(1),
                                   a.elements, factor, a.leading, b.elements, factor, b.leading,
                                   scalar(0), c, result, c_leading, compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
    return;
  }
  check_cublas(cublas().cublasGemmStridedBatchedEx_call(
                   handle_, operation_on(a), operation_on(b), m, n, k, scalar(1), a.elements,
                   factor, a.leading, a.stride, b.elements, factor, b.leading, b.stride, scalar(0),
                   c, result, c_leading, c_stride, count, compute, CUBLAS_GEMM_DEFAULT),
               "cublasGemmStridedBatchedEx");
}

}  // namespace flotilla
