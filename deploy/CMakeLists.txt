flotilla_add_folder(deploy
  SUBFOLDERS launcher cli python
  EXCLUDE "/cli/main\\.cc$|/deploy/python/[^/]*$"
  LIBRARIES absl::cleanup absl::strings CLI11::CLI11 tomlplusplus::tomlplusplus
)

add_executable(flotilla_command cli/main.cc)
flotilla_internal_target(flotilla_command cold)
set_target_properties(flotilla_command PROPERTIES OUTPUT_NAME flotilla)
target_compile_definitions(flotilla_command PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
target_link_libraries(flotilla_command PRIVATE flotilla_deploy flotilla_static)

if(FLOTILLA_BUILD_PYTHON)
  add_subdirectory(python)
endif()
