# The options that Flotilla's code is compiled and linked with.
if(FLOTILLA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  # The instrumentation makes g++ see uninitialised reads that the plain build shows are not there.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # Clang would otherwise move every frame to the heap, which slows each call.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fsanitize-address-use-after-return=never>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  # The sanitizers' tables hold a million addresses, which each process would otherwise relocate.
  add_link_options($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
endif()
if(FLOTILLA_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread -O1 -g1)
  add_link_options(-fsanitize=thread)
endif()
if(FLOTILLA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

# Code is of one of three kinds, each with its own optimisation and its own precompiled header.
#   hot   runs for every row or step. It gets the build type's optimisation.
#   cold  runs a few times in a job, so optimising it fully would only slow the build.
#   test  is not optimised.
set(FLOTILLA_hot_OPTIONS "")
set(FLOTILLA_cold_OPTIONS $<$<CONFIG:Release>:-O1>)
set(FLOTILLA_test_OPTIONS -O0)
if(FLOTILLA_SANITIZE OR FLOTILLA_SANITIZE_THREADS)
  set(FLOTILLA_cold_OPTIONS -O0)
endif()

# Nearly every unit reads these headers.
set(FLOTILLA_hot_HEADERS
    algorithm chrono cmath deque filesystem functional map memory mutex optional set span string
    thread variant vector fmt/format.h google/protobuf/generated_message_reflection.h
    google/protobuf/message.h)
set(FLOTILLA_cold_HEADERS ${FLOTILLA_hot_HEADERS})
set(FLOTILLA_test_HEADERS ${FLOTILLA_hot_HEADERS} fstream future random gmock/gmock.h)
set(FLOTILLA_test_LIBRARIES GTest::gmock)

# Under nvcc, these go to its host compiler.
function(flotilla_compiler_options target)
  foreach(option IN LISTS ARGN)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>${option})
  endforeach()
endfunction()

function(flotilla_enable_warnings target)
  flotilla_compiler_options(${target} -Wall -Wextra)
  # What nvcc generates would set these off.
  target_compile_options(${target} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CXX>:-Wpedantic;-Wshadow;-Wnon-virtual-dtor>")
  # Clang finds a deprecated call inside std::stable_sort of libstdc++ 12.
  target_compile_options(${target} PRIVATE
                         $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)
  if(FLOTILLA_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror$<$<COMPILE_LANGUAGE:CUDA>:=all-warnings>)
  endif()
endfunction()

function(flotilla_internal_options target kind)
  flotilla_enable_warnings(${target})
  # Without contraction a vector loop and its scalar tail round alike, so slicing changes no bit.
  # The other two let loops with square roots and comparisons be vectorised.
  flotilla_compiler_options(${target} -ffp-contract=off -fno-math-errno -fno-trapping-math)
  target_compile_options(${target} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CUDA>:--std=c++20;--fmad=false;--extended-lambda>")
  # Otherwise position-independent code inlines no function that another file could call.
  flotilla_compiler_options(${target} -fno-semantic-interposition)
  # A precompiled header fits only units with its options, so these two must not vary by target.
  flotilla_compiler_options(${target} -pthread)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  flotilla_compiler_options(${target} -fPIC)
  target_compile_options(${target} PRIVATE ${FLOTILLA_${kind}_OPTIONS})
  target_include_directories(${target} PRIVATE ${FLOTILLA_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt PkgConfig::xxhash protobuf::libprotobuf
                        Threads::Threads ${FLOTILLA_${kind}_LIBRARIES})
endfunction()

# flotilla_internal_target(<target> hot|cold|test)
# Sets up a target whose code sees the library's private headers.
function(flotilla_internal_target target kind)
  set(headers_target flotilla_${kind}_headers)
  if(NOT TARGET ${headers_target})
    set(empty_source ${PROJECT_BINARY_DIR}/${kind}_headers.cc)
    file(CONFIGURE OUTPUT ${empty_source} CONTENT "")
    add_library(${headers_target} OBJECT EXCLUDE_FROM_ALL ${empty_source})
    flotilla_internal_options(${headers_target} ${kind})
    list(TRANSFORM FLOTILLA_${kind}_HEADERS REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>"
         OUTPUT_VARIABLE headers)
    target_precompile_headers(${headers_target} PRIVATE ${headers})
  endif()
  flotilla_internal_options(${target} ${kind})
  target_precompile_headers(${target} REUSE_FROM ${headers_target})
  add_dependencies(${target} flotilla_proto_sources)
endfunction()
