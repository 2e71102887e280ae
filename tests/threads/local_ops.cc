// Stands in for fleet/core/builtin_ops.cc, whose other ops would bring gRPC in.
#include "flotilla/ops/support/op_families.h"
#include "flotilla/runtime/device/copy_ops.h"
#include "flotilla/runtime/execution/feed_fetch_ops.h"

namespace flotilla {

void register_builtin_ops(OpRegistry& registry) {
  register_feed_fetch_ops(registry);
  register_copy_ops(registry);
  register_op_families(registry);
}

}  // namespace flotilla
