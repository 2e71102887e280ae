flotilla_add_folder(fleet
  PUBLIC_HEADERS
    distribute_transpiler.h fleet.h flotilla.h metrics.h progress.h role_maker.h strategy.h
    table_client.h tools.h train.h
  SUBFOLDERS rendezvous roles transpiler core tables job/records job/tools job/output job/follow
             job/tuning job/train
  HOT tables
  LIBRARIES absl::cleanup absl::strings nlohmann_json::nlohmann_json
)
flotilla_link_include(flotilla.h flotilla.h)

# Only this file depends on CUDA's presence, so builds with and without it share the rest in ccache.
set_source_files_properties(core/builtin_ops.cc PROPERTIES
                            COMPILE_DEFINITIONS FLOTILLA_HAS_CUDA=$<BOOL:${FLOTILLA_HAS_CUDA}>)
