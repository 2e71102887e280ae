// Stands in for fleet/builtin_ops.cc, whose other ops would bring gRPC in.
#include "flotilla/ops/support/op_families.h"

namespace flotilla {

void register_builtin_ops(OpRegistry& registry) { register_op_families(registry); }

}  // namespace flotilla
