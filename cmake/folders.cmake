# Each folder is an object library, and its headers are included as "flotilla/<folder>/...".
set(FLOTILLA_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FLOTILLA_INCLUDE_DIR}/flotilla)

# Makes `path`, in the current source folder, appear as "flotilla/<name>".
function(flotilla_link_include path name)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${FLOTILLA_INCLUDE_DIR}/flotilla/${name}
       SYMBOLIC)
endfunction()

# The headers that nearly every unit of the library reads are compiled once.
set(FLOTILLA_COMMON_HEADERS
    <algorithm> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <mutex> <optional>
    <set> <span> <string> <thread> <variant> <vector> <fmt/format.h> <google/protobuf/message.h>
    <google/protobuf/generated_message_reflection.h>)
list(TRANSFORM FLOTILLA_COMMON_HEADERS REPLACE "<(.*)>" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
file(CONFIGURE OUTPUT common_headers.cc CONTENT "")
add_library(flotilla_common_headers OBJECT ${PROJECT_BINARY_DIR}/common_headers.cc)
flotilla_internal_target(flotilla_common_headers)
target_precompile_headers(flotilla_common_headers PRIVATE ${FLOTILLA_COMMON_HEADERS})

# flotilla_compile_together(<target> <unit> <file>...)
# Most of a file's time goes to headers and templates that its neighbours share, so they are compiled
# as one unit. Their private names must therefore differ.
function(flotilla_compile_together target unit)
  if(NOT FLOTILLA_UNIT STREQUAL "file")
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${unit})
  endif()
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
  target_precompile_headers(${target} REUSE_FROM flotilla_common_headers)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  list(TRANSFORM arg_PUBLIC_HEADERS PREPEND ${folder}/)
  set_property(GLOBAL APPEND PROPERTY FLOTILLA_PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
endfunction()
