#include "flotilla/ops/op_families.h"

namespace flotilla {

void register_op_families(OpRegistry& registry) {
  register_concat_ops(registry);
  register_elementwise_ops(registry);
  register_fill_ops(registry);
  register_logistic_loss_ops(registry);
  register_lookup_ops(registry);
  register_mul_ops(registry);
  register_reduce_ops(registry);
  register_reshape_ops(registry);
  register_sequence_pool_ops(registry);
  register_slice_ops(registry);
  register_sum_op(registry);
  register_unary_ops(registry);
  register_adagrad_op(registry);
  register_adam_op(registry);
  register_sgd_op(registry);
}

}  // namespace flotilla
