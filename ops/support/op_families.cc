#include "flotilla/ops/support/op_families.h"

namespace flotilla {

void register_op_families(TargetRegistry& registry) {
  register_cast_op(registry);
  register_concat_ops(registry);
  register_cross_entropy_ops(registry);
  register_dropout_ops(registry);
  register_elementwise_ops(registry);
  register_fill_ops(registry);
  register_gather_ops(registry);
  register_layer_norm_ops(registry);
  register_logistic_loss_ops(registry);
  register_lookup_ops(registry);
  register_matmul_ops(registry);
  register_mul_ops(registry);
  register_non_finite_op(registry);
  register_reduce_ops(registry);
  register_reshape_ops(registry);
  register_sequence_pool_ops(registry);
  register_slice_ops(registry);
  register_softmax_ops(registry);
  register_sum_op(registry);
  register_transpose_op(registry);
  register_unary_ops(registry);
  register_adagrad_op(registry);
  register_adam_op(registry);
  register_ftrl_op(registry);
  register_gradient_ops(registry);
  register_learning_rate_op(registry);
  register_momentum_op(registry);
  register_sgd_op(registry);
}

}  // namespace flotilla
