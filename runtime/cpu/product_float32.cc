// Float32 products, through oneDNN.
#include <dnnl.h>
#include <omp.h>

#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/fail.h"

namespace flotilla {

void CpuDevice::product(int64_t m, int64_t n, int64_t k, Operand<float> a, Operand<float> b,
                        float* out) {
  if (m == 0 || n == 0 || k == 0) {
    std::fill_n(out, m * n, 0.0F);
    return;
  }
  // One thread, so that the bits do not depend on the number of cores. The setting belongs to the
  // calling thread, and is put back.
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1.0F, a.elements,
                 a.transposed ? m : k, b.elements, b.transposed ? k : n, 0.0F, out, n);
  omp_set_num_threads(threads);
  if (status != dnnl_success) {
    fail(ErrorCode::kInternal, "oneDNN failed with status {} on [{}, {}] by [{}, {}]",
         static_cast<int>(status), m, k, k, n);
  }
}

}  // namespace flotilla
