flotilla_add_folder(deploy
  SOURCES
    column_text.cc
    commands/export.cc
    commands/generate.cc
    commands/inspect.cc
    commands/predict.cc
    commands/status.cc
    commands/status_report.cc
    common_options.cc
    config_file.cc
    evaluation.cc
    label_counts.cc
    launcher/child_process.cc
    launcher/cluster_flags.cc
    launcher/failure.cc
    launcher/gpu_shares.cc
    launcher/launcher.cc
    launcher/local_cluster.cc
    launcher/machine_share.cc
    option_parser.cc
    results.cc
    train/advice.cc
    train/agreement.cc
    train/bookmark.cc
    train/history.cc
    train/job_data.cc
    train/kept_model.cc
    train/line_chart.cc
    train/outcome.cc
    train/output_folder.cc
    train/preemption.cc
    train/profile.cc
    train/progress_line.cc
    train/report.cc
    train/train.cc
    train/train_job.cc
    train/train_options.cc
    train/train_worker.cc
    unknown_ids.cc
  LIBRARIES absl::cleanup absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
)

add_executable(flotilla_command main.cc)
flotilla_internal_target(flotilla_command)
set_target_properties(flotilla_command PROPERTIES OUTPUT_NAME flotilla)
target_compile_definitions(flotilla_command PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
target_link_libraries(flotilla_command PRIVATE flotilla_deploy flotilla_static)
