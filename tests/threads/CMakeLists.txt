# The tests of tables, policies and executors, linked without gRPC, in which ThreadSanitizer would
# see races that are not there.
file(GLOB_RECURSE runtime_tests CONFIGURE_DEPENDS ../runtime/*.cc)
list(FILTER runtime_tests EXCLUDE REGEX "custom_op|/device/")  # It saves a model, which brings gRPC in.
set(server_sources checkpoint/coordinator.cc checkpoint/files.cc server/collectives.cc
    server/dispatcher.cc policy/policies.cc policy/ssp_policy.cc policy/sync_policy.cc
    snapshot/record_file.cc)
list(TRANSFORM server_sources PREPEND ${PROJECT_SOURCE_DIR}/pserver/)

add_library(flotilla_local_ops OBJECT local_ops.cc)
flotilla_internal_target(flotilla_local_ops)
if(NOT FLOTILLA_SANITIZE_THREADS)
  return()
endif()

set(test_sources ${runtime_tests} ../pserver/checkpoint/coordinator_test.cc ../pserver/policy/policy_test.cc
    ../support/random_model.cc ../support/testing.cc)
add_executable(flotilla_thread_tests ${test_sources} ${server_sources})
flotilla_internal_target(flotilla_thread_tests)
flotilla_compile_together(flotilla_thread_tests tests ${test_sources})
flotilla_compile_together(flotilla_thread_tests pserver ${server_sources})
target_link_libraries(flotilla_thread_tests PRIVATE flotilla_local_ops flotilla_ops flotilla_runtime
                      flotilla_proto GTest::gmock_main)
target_compile_options(flotilla_thread_tests PRIVATE -O0)
gtest_discover_tests(flotilla_thread_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 180)
