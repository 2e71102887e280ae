if(FLOTILLA_HAS_CUDA)
  set(other_builds_sources "/cuda/without_cuda\\.cc$")
else()
  set(other_builds_sources "/cuda/(cublas|cuda_driver)\\.cc$")
endif()

flotilla_add_folder(runtime
  PUBLIC_HEADERS
    backward.h
    custom_op.h
    data_type.h
    defaults.h
    desc.h
    error.h
    executor.h
    log_level.h
    parallel_executor.h
    place.h
    profiler.h
    program.h
    scope.h
    table_options.h
    tensor.h
  SUBFOLDERS base os tensor table program registry cpu device cuda execution parallel
  EXCLUDE ${other_builds_sources}
  LIBRARIES absl::strings DNNL::dnnl Eigen3::Eigen nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
            spdlog::spdlog
)

if(FLOTILLA_HAS_CUDA)
  # The static runtime looks for the driver only when it is first called.
  target_link_libraries(flotilla_runtime PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_compile_definitions(flotilla_runtime PRIVATE
                             FLOTILLA_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
endif()
