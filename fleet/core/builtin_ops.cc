#include "flotilla/ops/support/op_families.h"
#include "flotilla/pserver/server/listen_and_serv_op.h"
#include "flotilla/runtime/cuda/cuda_backend.h"
#include "flotilla/runtime/device/copy_ops.h"
#include "flotilla/runtime/execution/feed_fetch_ops.h"
#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/service_ops.h"

namespace flotilla {

void register_builtin_ops(OpRegistry& registry) {
  register_feed_fetch_ops(registry);
  register_copy_ops(registry);
  register_op_families(registry);
#if FLOTILLA_HAS_CUDA
  add_cuda_kernels(registry, kCudaBackend);
#endif
  register_listen_and_serv_op(registry);
  register_service_ops(registry);
  register_check_step_op(registry);
}

}  // namespace flotilla
