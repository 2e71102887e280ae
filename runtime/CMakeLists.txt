if(FLOTILLA_HAS_CUDA)
  set(other_builds_sources "/cuda/without_cuda\\.cc$")
else()
  set(other_builds_sources "/cuda/(cublas|cuda_driver)\\.cc$")
endif()

flotilla_add_folder(runtime
  PUBLIC_HEADERS
    backward.h
    cancellation_guard.h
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
  HOT base tensor table program cpu device execution parallel
  EXCLUDE ${other_builds_sources}
  LIBRARIES absl::cleanup absl::strings DNNL::dnnl Eigen3::Eigen nlohmann_json::nlohmann_json
            $<LINK_ONLY:OpenMP::OpenMP_CXX> spdlog::spdlog
)

if(FLOTILLA_HAS_CUDA)
  target_sources(flotilla_runtime_cold PRIVATE cuda/probe_kernel.cu)
  # The static runtime looks for the driver only when it is first called.
  target_link_libraries(flotilla_runtime_cold PRIVATE $<LINK_ONLY:CUDA::cudart_static> ${CMAKE_DL_LIBS})
  # Only these two files see the toolkit, so builds with and without it share the rest in ccache.
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE toolkit_headers)
  set_source_files_properties(cuda/cublas.cc cuda/cuda_driver.cc PROPERTIES
    COMPILE_OPTIONS "${toolkit_headers}"
    COMPILE_DEFINITIONS FLOTILLA_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
endif()
