# Each folder is an object library, and its headers are included as "flotilla/<folder>/...".
set(FLOTILLA_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FLOTILLA_INCLUDE_DIR}/flotilla)

# Makes `path`, in the current source folder, appear as "flotilla/<name>".
function(flotilla_link_include path name)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${FLOTILLA_INCLUDE_DIR}/flotilla/${name}
       SYMBOLIC)
endfunction()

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
  target_compile_definitions(${target} PRIVATE FLOTILLA_HAS_CUDA=$<BOOL:${FLOTILLA_HAS_CUDA}>)
  target_include_directories(${target} PRIVATE ${FLOTILLA_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt PkgConfig::xxhash protobuf::libprotobuf
                        Threads::Threads)
  add_dependencies(${target} flotilla_proto_sources)
endfunction()

# flotilla_compile_together(<target> <unit> <file>...)
# Most of a file's time goes to headers and templates that its neighbours share, so they are compiled
# as one unit. Their private names must therefore differ.
function(flotilla_compile_together target unit)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${FLOTILLA_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${unit})
endfunction()

# flotilla_add_folder(<folder> [PUBLIC_HEADERS <file>...] SUBFOLDERS <subfolder>...
#                     [EXCLUDE <regex>] [LIBRARIES <target>...])
# Compiles every .cc file of the subfolders, but those that match EXCLUDE. The subfolders are listed
# lowest first: each may include only from those before it, which .ci/check_layering.py checks.
function(flotilla_add_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "PUBLIC_HEADERS;SUBFOLDERS;LIBRARIES")
  set(target flotilla_${folder})
  flotilla_link_include("" ${folder})
  add_library(${target} OBJECT)
  foreach(subfolder IN LISTS arg_SUBFOLDERS)
    file(GLOB sources CONFIGURE_DEPENDS ${subfolder}/*.cc)
    if(arg_EXCLUDE)
      list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
    endif()
    string(REGEX MATCH "^[^/]*" unit ${subfolder})
    if(FLOTILLA_UNIT STREQUAL "folder")
      set(unit ${folder})
    endif()
    target_sources(${target} PRIVATE ${sources})
    flotilla_compile_together(${target} ${unit} ${sources})
  endforeach()
  flotilla_internal_target(${target})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  list(TRANSFORM arg_PUBLIC_HEADERS PREPEND ${folder}/)
  set_property(GLOBAL APPEND PROPERTY FLOTILLA_PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
endfunction()

# flotilla_compile_kernels(<target> <file> <device> <header> <function>)
# Compiles the op families once more, for the device that the header defines. The function, of
# (OpRegistry&, const Backend&), adds the kernels.
function(flotilla_compile_kernels target file device header function)
  get_property(includes GLOBAL PROPERTY FLOTILLA_OP_FAMILIES)
  list(TRANSFORM includes REPLACE "(.+)" "#include \"flotilla/ops/\\1\"")
  list(JOIN includes "\n" includes)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/device_kernels.cc.in ${file} @ONLY)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${file})
  target_sources(${target} PRIVATE ${file})
  # What only the layers call is unused there.
  if(file MATCHES [[\.cu$]])
    # fmt 9 assumes that nvcc lacks constexpr, and then cannot check its formats.
    set_source_files_properties(${file} PROPERTIES COMPILE_DEFINITIONS FMT_USE_CONSTEXPR=1)
    set(options -Xcompiler=-Wno-unused-function --diag-suppress=177)
  else()
    set(options -Wno-unused-function)
  endif()
  set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()
