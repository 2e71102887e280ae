# The tests of tables, policies, checkpoints, executors and parallel reading, linked without gRPC, in
# which ThreadSanitizer would see races that are not there. Other builds only compile local_ops.cc,
# so that it keeps up.
add_library(flotilla_local_ops OBJECT local_ops.cc)
flotilla_internal_target(flotilla_local_ops test)
if(NOT FLOTILLA_SANITIZE_THREADS)
  return()
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS ../runtime/*.cc ../pserver/checkpoint/*.cc
     ../pserver/policy/*.cc)
# These save a model, which brings gRPC in.
list(FILTER test_sources EXCLUDE REGEX "custom_op|/device/")
list(APPEND test_sources ../support/process.cc ../support/random_model.cc ../support/testing.cc
     ../trainer/data/rows/parallel_rows_test.cc)

set(pserver ${PROJECT_SOURCE_DIR}/pserver)
file(GLOB server_sources CONFIGURE_DEPENDS ${pserver}/checkpoint/*.cc ${pserver}/policy/*.cc
     ${pserver}/snapshot/*.cc)
list(APPEND server_sources ${pserver}/partition/assignments.cc ${pserver}/partition/collectives.cc
     ${pserver}/partition/dispatcher.cc ${pserver}/partition/early_rows.cc
     ${pserver}/partition/step_reads.cc ${pserver}/protocol/payload.cc
     ${pserver}/protocol/placement.cc)

add_executable(flotilla_thread_tests ${test_sources} ${server_sources}
               ${PROJECT_SOURCE_DIR}/trainer/data/rows/parallel_rows.cc)
flotilla_internal_target(flotilla_thread_tests test)
flotilla_compile_together(flotilla_thread_tests tests ${test_sources})
flotilla_compile_together(flotilla_thread_tests pserver ${server_sources})
target_compile_definitions(flotilla_thread_tests PRIVATE ${test_definitions})
target_link_libraries(flotilla_thread_tests PRIVATE flotilla_local_ops flotilla_ops flotilla_runtime
                      flotilla_proto GTest::gmock_main)
gtest_discover_tests(flotilla_thread_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 180)
