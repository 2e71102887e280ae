cmake_minimum_required(VERSION 3.25)
project(flotilla VERSION 0.1.0 LANGUAGES C CXX)

option(FLOTILLA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FLOTILLA_INSTALL "Make the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(FLOTILLA_BUILD_BENCHMARKS "Build the benchmarks of the parts" OFF)
option(FLOTILLA_BUILD_PYTHON "Build the Python module; it needs nanobind" OFF)
set(FLOTILLA_UNIT subfolder CACHE STRING
    "What is compiled as one unit: a file, a subfolder or a folder. Larger ones build sooner from nothing")
option(FLOTILLA_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(FLOTILLA_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(FLOTILLA_SANITIZE_THREADS "Build the tests that need no gRPC with the thread sanitizer" OFF)
option(FLOTILLA_FUZZ "Build the libFuzzer targets; it needs clang and FLOTILLA_SANITIZE" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/arrow.cmake)
include(cmake/cuda.cmake)
include(cmake/compiler_options.cmake)
include(cmake/folders.cmake)

set(library_folders proto runtime ops pserver trainer fleet)
foreach(folder IN LISTS library_folders)
  add_subdirectory(${folder})
endforeach()

list(TRANSFORM library_folders PREPEND flotilla_ OUTPUT_VARIABLE library_parts)
# It is shared, so that a program needs none of the dependencies' development files. Releases are
# compatible in source only.
add_library(flotilla SHARED)
add_library(flotilla::flotilla ALIAS flotilla)
set_target_properties(flotilla PROPERTIES SOVERSION ${PROJECT_VERSION})
target_link_libraries(flotilla PRIVATE ${library_parts})
target_link_options(flotilla PRIVATE -Wl,-Bsymbolic-functions)
target_include_directories(flotilla PUBLIC $<BUILD_INTERFACE:${FLOTILLA_INCLUDE_DIR}>)
target_compile_features(flotilla PUBLIC cxx_std_20)

# The same code for the command and the tests, which use private parts of it.
add_library(flotilla_static STATIC EXCLUDE_FROM_ALL)
target_link_libraries(flotilla_static PRIVATE ${library_parts})

# Both load this module when they meet a table.
add_dependencies(flotilla flotilla_arrow)
add_dependencies(flotilla_static flotilla_arrow)

add_subdirectory(deploy)

if(PROJECT_IS_TOP_LEVEL OR FLOTILLA_BUILD_TESTS)
  add_subdirectory(examples)
endif()

if(FLOTILLA_INSTALL)
  include(cmake/install.cmake)
endif()

if(FLOTILLA_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(FLOTILLA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
