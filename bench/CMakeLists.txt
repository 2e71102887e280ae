find_package(benchmark CONFIG REQUIRED)

flotilla_link_include("" bench)
add_executable(flotilla_bench parts/clicks.cc parts/executor.cc parts/main.cc parts/parsers.cc
               parts/tables.cc parts/transport.cc)
flotilla_internal_target(flotilla_bench)
target_link_libraries(flotilla_bench PRIVATE flotilla_deploy flotilla benchmark::benchmark)
