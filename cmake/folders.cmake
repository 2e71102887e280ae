# Each folder is a target, and its headers are included as "flotilla/<folder>/...".
set(FLOTILLA_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FLOTILLA_INCLUDE_DIR}/flotilla)

# Makes `path`, in the current source folder, appear as "flotilla/<name>".
function(flotilla_link_include path name)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${FLOTILLA_INCLUDE_DIR}/flotilla/${name}
       SYMBOLIC)
endfunction()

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
#                     [HOT <subfolder>...] [EXCLUDE <regex>] [LIBRARIES <target>...])
# Compiles every .cc file of the subfolders, but those that match EXCLUDE. The subfolders are listed
# lowest first: each may include only from those before it, which .ci/check_layering.py checks.
#
# Those under HOT, with their own subfolders, make the target flotilla_<folder>_hot, and the rest make
# flotilla_<folder>_cold. cmake/compiler_options.cmake explains the two kinds. Linking flotilla_<folder>
# brings in the objects of both.
function(flotilla_add_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "PUBLIC_HEADERS;SUBFOLDERS;HOT;LIBRARIES")
  flotilla_link_include("" ${folder})
  add_library(flotilla_${folder} INTERFACE)
  foreach(subfolder IN LISTS arg_SUBFOLDERS)
    string(REGEX MATCH "^[^/]*" unit ${subfolder})
    set(kind cold)
    if(unit IN_LIST arg_HOT OR subfolder IN_LIST arg_HOT)
      set(kind hot)
    endif()
    set(target flotilla_${folder}_${kind})
    if(NOT TARGET ${target})
      add_library(${target} OBJECT)
      flotilla_internal_target(${target} ${kind})
      target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
      target_sources(flotilla_${folder} INTERFACE $<TARGET_OBJECTS:${target}>)
      target_link_libraries(flotilla_${folder} INTERFACE ${target})
    endif()
    file(GLOB sources CONFIGURE_DEPENDS ${subfolder}/*.cc)
    if(arg_EXCLUDE)
      list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
    endif()
    if(NOT sources)
      continue()
    endif()
    if(FLOTILLA_UNIT STREQUAL "folder")
      set(unit ${folder})
    endif()
    target_sources(${target} PRIVATE ${sources})
    flotilla_compile_together(${target} ${unit} ${sources})
  endforeach()
  list(TRANSFORM arg_PUBLIC_HEADERS PREPEND ${folder}/)
  set_property(GLOBAL APPEND PROPERTY FLOTILLA_PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
endfunction()
