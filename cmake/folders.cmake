# Each folder is an object library, and its headers are included as "flotilla/<folder>/...".
set(FLOTILLA_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FLOTILLA_INCLUDE_DIR}/flotilla)

# Makes `path`, in the current source folder, appear as "flotilla/<name>".
function(flotilla_link_include path name)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${FLOTILLA_INCLUDE_DIR}/flotilla/${name}
       SYMBOLIC)
endfunction()

function(flotilla_enable_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
                         $<$<BOOL:${FLOTILLA_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Settings for all code that sees the library's private headers.
function(flotilla_internal_target target)
  flotilla_enable_warnings(${target})
  # Without contraction a vector loop and its scalar tail round alike, so slicing changes no bit.
  # The other two let loops with square roots and comparisons be vectorised.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
  # Otherwise position-independent code inlines no function that another file could call.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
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

# flotilla_add_folder(<folder> SOURCES <file>... [LIBRARIES <target>...])
function(flotilla_add_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  flotilla_link_include("" ${folder})
  add_library(flotilla_${folder} OBJECT ${arg_SOURCES})
  flotilla_internal_target(flotilla_${folder})
  flotilla_compile_together(flotilla_${folder} ${folder} ${arg_SOURCES})
  target_link_libraries(flotilla_${folder} PRIVATE ${arg_LIBRARIES})
endfunction()
