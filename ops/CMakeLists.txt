flotilla_add_folder(ops
  PUBLIC_HEADERS initializer.h layers.h learning_rate.h optimizer.h param_attr.h
  SUBFOLDERS support math shape nn embedding optimizers passes
)

# The files that have kernels are compiled for every device.
file(GLOB_RECURSE families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(FILTER families EXCLUDE REGEX "passes/|initializer|layer_builder|/optimizer.cc|update.cc")
set_property(GLOBAL PROPERTY FLOTILLA_OP_FAMILIES ${families})

if(FLOTILLA_HAS_CUDA)
  flotilla_compile_kernels(flotilla_ops cuda_kernels.cu CudaDevice
                           flotilla/runtime/cuda/cuda_device.h add_cuda_kernels)
endif()
