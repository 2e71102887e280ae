flotilla_add_folder(deploy
  SOURCES
    commands/generate.cc
    commands/output_folder.cc
    commands/predict.cc
    commands/train.cc
    commands/train_job.cc
    commands/train_worker.cc
    config_file.cc
    launcher/child_process.cc
    launcher/launcher.cc
    launcher/reserved_port.cc
    option_parser.cc
    results.cc
  LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
)

add_executable(flotilla_command main.cc)
flotilla_internal_target(flotilla_command)
set_target_properties(flotilla_command PROPERTIES OUTPUT_NAME flotilla)
target_compile_definitions(flotilla_command PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
target_link_libraries(flotilla_command PRIVATE flotilla_deploy flotilla)
