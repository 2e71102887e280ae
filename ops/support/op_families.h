// Each family of ops is one file, with its shape rules, gradients, kernels and layers.
#pragma once

#include "flotilla/ops/support/target_device.h"

namespace flotilla {

void register_cast_op(TargetRegistry& registry);
void register_concat_ops(TargetRegistry& registry);
void register_cross_entropy_ops(TargetRegistry& registry);
void register_dropout_ops(TargetRegistry& registry);
void register_elementwise_ops(TargetRegistry& registry);
void register_fill_ops(TargetRegistry& registry);
void register_gather_ops(TargetRegistry& registry);
void register_layer_norm_ops(TargetRegistry& registry);
void register_logistic_loss_ops(TargetRegistry& registry);
void register_lookup_ops(TargetRegistry& registry);
void register_matmul_ops(TargetRegistry& registry);
void register_mul_ops(TargetRegistry& registry);
void register_non_finite_op(TargetRegistry& registry);
void register_reduce_ops(TargetRegistry& registry);
void register_reshape_ops(TargetRegistry& registry);
void register_sequence_pool_ops(TargetRegistry& registry);
void register_slice_ops(TargetRegistry& registry);
void register_softmax_ops(TargetRegistry& registry);
void register_sum_op(TargetRegistry& registry);
void register_transpose_op(TargetRegistry& registry);
void register_unary_ops(TargetRegistry& registry);

void register_adagrad_op(TargetRegistry& registry);
void register_adam_op(TargetRegistry& registry);
void register_ftrl_op(TargetRegistry& registry);
void register_gradient_ops(TargetRegistry& registry);
void register_learning_rate_op(TargetRegistry& registry);
void register_momentum_op(TargetRegistry& registry);
void register_sgd_op(TargetRegistry& registry);

// All of the above.
void register_op_families(TargetRegistry& registry);

// The same ops' kernels, in a build with CUDA.
void add_cuda_kernels(OpRegistry& registry, const Backend& backend);

}  // namespace flotilla
