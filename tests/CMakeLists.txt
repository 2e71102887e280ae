find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

flotilla_link_include("" tests)
set(test_definitions FLOTILLA_HAS_CUDA=$<BOOL:${FLOTILLA_HAS_CUDA}>
    FLOTILLA_STORED="${CMAKE_CURRENT_SOURCE_DIR}/stored")
add_subdirectory(fuzz)
add_subdirectory(threads)
if(FLOTILLA_SANITIZE_THREADS OR FLOTILLA_FUZZ)
  return()
endif()

# ./run test-interop compares what it trains with Paddle.
add_executable(train_like_paddle EXCLUDE_FROM_ALL interop/train_like_paddle.cc)
flotilla_enable_warnings(train_like_paddle)
target_compile_options(train_like_paddle PRIVATE ${FLOTILLA_test_OPTIONS})
target_link_libraries(train_like_paddle PRIVATE flotilla::flotilla)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(FILTER sources EXCLUDE REGEX "^(fuzz|interop|threads)/")
add_executable(flotilla_tests ${sources})
flotilla_internal_target(flotilla_tests test)
foreach(source IN LISTS sources)
  string(REGEX MATCH "^[^/]*" folder ${source})
  flotilla_compile_together(flotilla_tests ${folder} ${source})
endforeach()
flotilla_compile_kernels(flotilla_tests test_device_kernels.cc TestDevice
                         flotilla/tests/support/test_device.h add_test_kernels)
target_link_libraries(flotilla_tests PRIVATE flotilla_deploy flotilla_static GTest::gmock_main
                      nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(flotilla_tests PRIVATE ${test_definitions})
# The tests use the structs of Arrow's C interface, and link none of Arrow.
target_link_libraries(flotilla_tests PRIVATE flotilla_arrow_headers)
add_dependencies(flotilla_tests flotilla_command click_model custom_op elastic from_files regression
                 resumable two_tasks)
# Each wait within a test has a shorter deadline. One file of Python tests may take minutes.
set(timeout 600)
if(DEFINED ENV{FLOTILLA_TEST_FAULTS} OR DEFINED ENV{FLOTILLA_TEST_SCHEDULES})
  set(timeout 86400)
endif()
set(separate_tests *)
if(FLOTILLA_SANITIZE)
  # A sanitized process takes longer to start and end than one of these many tests takes to run.
  set(separate_tests -Ops/*)
  add_test(NAME Ops COMMAND flotilla_tests --gtest_filter=Ops/*)
  set_tests_properties(Ops PROPERTIES TIMEOUT ${timeout} FAIL_REGULAR_EXPRESSION "Running 0 tests")
endif()
gtest_discover_tests(flotilla_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     TEST_FILTER ${separate_tests} PROPERTIES TIMEOUT ${timeout})

# Most of these run the command, on files that pyarrow and Python's own modules write.
function(flotilla_add_python_tests suite folder)
  set(helpers ${FLOTILLA_PYARROW}:${CMAKE_CURRENT_SOURCE_DIR}/data_files:${CMAKE_CURRENT_SOURCE_DIR}/live)
  set(pytest ${FLOTILLA_PYTHON} -B -m pytest -q -p no:cacheprovider
             -o "markers=long_training: too slow to repeat under the sanitizers")
  if(FLOTILLA_SANITIZE)
    list(APPEND pytest -m "not long_training")
  endif()
  set(variables PYTHONPATH=${helpers} FLOTILLA_COMMAND=$<TARGET_FILE:flotilla_command>
                FLOTILLA_IS_SANITIZED=$<BOOL:${FLOTILLA_SANITIZE}>)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    add_test(NAME ${suite}.${name} COMMAND ${pytest} ${file})
    # The cost makes these long tests start first, so that none is left to run alone at the end.
    set_tests_properties(${suite}.${name} PROPERTIES COST 1 TIMEOUT ${timeout}
                         ENVIRONMENT "${variables}")
  endforeach()
endfunction()
flotilla_add_python_tests(DataFiles data_files)
flotilla_add_python_tests(Learning learning)
flotilla_add_python_tests(Live live)
flotilla_add_python_tests(Faults faults)

if(NOT FLOTILLA_SANITIZE)
  flotilla_add_python_tests(Protocol protocol)
  include(instruction_sets.cmake)
endif()
