# They see only the public API, as a user's program does.
foreach(example click_model custom_op elastic from_files regression resumable two_tasks)
  add_executable(${example} ${example}.cc)
  flotilla_enable_warnings(${example})
  target_compile_options(${example} PRIVATE ${FLOTILLA_cold_OPTIONS})
  target_link_libraries(${example} PRIVATE flotilla::flotilla)
endforeach()
