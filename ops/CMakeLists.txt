flotilla_add_folder(ops
  PUBLIC_HEADERS initializer.h layers.h learning_rate.h optimizer.h param_attr.h
  SUBFOLDERS support math shape nn embedding optimizers passes
  HOT math shape nn embedding optimizers
)

# Op files are found by their names, so a new op needs no line here.
include(${PROJECT_SOURCE_DIR}/cmake/op_families.cmake)
flotilla_register_op_families(flotilla_ops_hot)

if(FLOTILLA_HAS_CUDA)
  flotilla_compile_kernels(flotilla_ops_hot cuda_kernels.cu CudaDevice
                           flotilla/runtime/cuda/cuda_device.h add_cuda_kernels)
endif()
