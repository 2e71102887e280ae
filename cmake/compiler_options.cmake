# The options that Flotilla's code is compiled and linked with.
if(FLOTILLA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  # The instrumentation makes g++ see uninitialised reads that the plain build shows are not there.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(FLOTILLA_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread -O1 -g1)
  add_link_options(-fsanitize=thread)
endif()
if(FLOTILLA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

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
  if(FLOTILLA_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror$<$<COMPILE_LANGUAGE:CUDA>:=all-warnings>)
  endif()
endfunction()

# Settings for all code that sees the library's private headers.
function(flotilla_internal_target target)
  flotilla_enable_warnings(${target})
  # Without contraction a vector loop and its scalar tail round alike, so slicing changes no bit.
  # The other two let loops with square roots and comparisons be vectorised.
  flotilla_compiler_options(${target} -ffp-contract=off -fno-math-errno -fno-trapping-math)
  target_compile_options(${target} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CUDA>:--std=c++20;--fmad=false;--extended-lambda>")
  # Otherwise position-independent code inlines no function that another file could call.
  flotilla_compiler_options(${target} -fno-semantic-interposition)
  target_include_directories(${target} PRIVATE ${FLOTILLA_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt PkgConfig::xxhash protobuf::libprotobuf
                        Threads::Threads)
  add_dependencies(${target} flotilla_proto_sources)
endfunction()
