# What has kernels, and is compiled for every device.
set(families
  cast_op.cc
  concat_ops.cc
  cross_entropy_ops.cc
  dropout_ops.cc
  elementwise_ops.cc
  fill_ops.cc
  gather_ops.cc
  layer_norm_ops.cc
  logistic_loss_ops.cc
  lookup_ops.cc
  matmul_ops.cc
  mul_ops.cc
  non_finite_op.cc
  op_families.cc
  optimizers/adagrad.cc
  optimizers/adam.cc
  optimizers/ftrl.cc
  optimizers/gradient_ops.cc
  optimizers/learning_rate.cc
  optimizers/momentum.cc
  optimizers/sgd.cc
  reduce_ops.cc
  reshape_ops.cc
  sequence_pool_ops.cc
  slice_ops.cc
  softmax_ops.cc
  sum_op.cc
  transpose_op.cc
  unary_ops.cc
)
set_property(GLOBAL PROPERTY FLOTILLA_OP_FAMILIES ${families})

flotilla_add_folder(ops
  SOURCES
    ${families}
    fuse_pooling.cc
    initializer.cc
    layer_builder.cc
    merge_lookups.cc
    optimizers/optimizer.cc
    optimizers/update.cc
)

if(FLOTILLA_HAS_CUDA)
  flotilla_compile_kernels(flotilla_ops cuda_kernels.cu CudaDevice
                           flotilla/runtime/cuda/cuda_device.h add_cuda_kernels)
endif()
