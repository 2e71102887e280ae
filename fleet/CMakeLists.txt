flotilla_add_folder(fleet
  SOURCES
    builtin_ops.cc
    distribute_transpiler.cc
    distributed_optimizer.cc
    fleet.cc
    fleet_state.cc
    metrics.cc
    role_maker.cc
    transpiler/server_programs.cc
    transpiler/slicing.cc
    transpiler/trainer_programs.cc
    transpiler/transpiler.cc
    worker.cc
)
flotilla_link_include(flotilla.h flotilla.h)
