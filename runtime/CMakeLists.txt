flotilla_add_folder(runtime
  SOURCES
    aligned_memory.cc
    backward.cc
    buffer_pool.cc
    cpu/product_float32.cc
    cpu/product_float64.cc
    cuda/gpu_list.cc
    custom_op.cc
    defaults.cc
    device/accelerator.cc
    device/blas_product.cc
    device/copy_ops.cc
    device/memory_cache.cc
    device/place_ops.cc
    executor.cc
    fail.cc
    feed_fetch_ops.cc
    finite.cc
    id_index.cc
    kernel.cc
    log.cc
    op_desc.cc
    op_registry.cc
    parallel/batch_pieces.cc
    parallel/parallel_plan.cc
    parallel/thread_team.cc
    parallel_executor.cc
    pending_ids.cc
    place.cc
    prepared_block.cc
    profiler.cc
    program.cc
    program_desc.cc
    program_proto.cc
    program_text.cc
    run_inputs.cc
    scope.cc
    shape.cc
    shape_context.cc
    slab_pool.cc
    sparse_rows.cc
    sparse_table.cc
    sparse_table_limits.cc
    sparse_table_pages.cc
    tensor.cc
    training_pass.cc
    value_adder.cc
    warden.cc
  LIBRARIES absl::strings DNNL::dnnl Eigen3::Eigen nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
            spdlog::spdlog
)

if(NOT FLOTILLA_HAS_CUDA)
  set(cuda_sources cuda/without_cuda.cc)
else()
  set(cuda_sources cuda/cublas.cc cuda/cuda_driver.cc)
  # The static runtime looks for the driver only when it is first called.
  target_link_libraries(flotilla_runtime PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_compile_definitions(flotilla_runtime PRIVATE
                             FLOTILLA_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
endif()
target_sources(flotilla_runtime PRIVATE ${cuda_sources})
flotilla_compile_together(flotilla_runtime runtime ${cuda_sources})
