find_package(benchmark CONFIG REQUIRED)

flotilla_link_include("" bench)
set(sources parts/clicks.cc parts/executor.cc parts/main.cc parts/parsers.cc parts/server.cc
    parts/tables.cc parts/transport.cc)
add_executable(flotilla_bench ${sources})
flotilla_compile_together(flotilla_bench bench ${sources})
flotilla_internal_target(flotilla_bench hot)
target_link_libraries(flotilla_bench PRIVATE flotilla_deploy flotilla_static benchmark::benchmark)

add_executable(checkpoint_stalls checkpoint_stalls.cc)
flotilla_internal_target(checkpoint_stalls hot)
target_link_libraries(checkpoint_stalls PRIVATE flotilla_static)
