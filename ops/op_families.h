// Each family of ops is one file, with its shape rules, gradients, kernels and layers.
#pragma once

#include "flotilla/runtime/op_registry.h"

namespace flotilla {

void register_cast_op(OpRegistry& registry);
void register_concat_ops(OpRegistry& registry);
void register_cross_entropy_ops(OpRegistry& registry);
void register_dropout_ops(OpRegistry& registry);
void register_elementwise_ops(OpRegistry& registry);
void register_fill_ops(OpRegistry& registry);
void register_gather_ops(OpRegistry& registry);
void register_layer_norm_ops(OpRegistry& registry);
void register_logistic_loss_ops(OpRegistry& registry);
void register_lookup_ops(OpRegistry& registry);
void register_matmul_ops(OpRegistry& registry);
void register_mul_ops(OpRegistry& registry);
void register_reduce_ops(OpRegistry& registry);
void register_reshape_ops(OpRegistry& registry);
void register_sequence_pool_ops(OpRegistry& registry);
void register_slice_ops(OpRegistry& registry);
void register_softmax_ops(OpRegistry& registry);
void register_sum_op(OpRegistry& registry);
void register_transpose_op(OpRegistry& registry);
void register_unary_ops(OpRegistry& registry);

void register_adagrad_op(OpRegistry& registry);
void register_adam_op(OpRegistry& registry);
void register_ftrl_op(OpRegistry& registry);
void register_gradient_ops(OpRegistry& registry);
void register_learning_rate_op(OpRegistry& registry);
void register_momentum_op(OpRegistry& registry);
void register_sgd_op(OpRegistry& registry);

// All of the above.
void register_op_families(OpRegistry& registry);

}  // namespace flotilla
