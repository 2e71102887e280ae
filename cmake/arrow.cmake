# Finds Apache Arrow, and makes the targets flotilla_arrow_headers and flotilla_arrow_libraries.
#
# Debian 12 has no Arrow. Unless CMake finds an installed one, its libraries and headers are taken
# from the wheel that Arrow's makers publish. FLOTILLA_PYARROW then names the wheel's folder, which
# all of a user's builds share.
add_library(flotilla_arrow_headers INTERFACE)
add_library(flotilla_arrow_libraries INTERFACE)
target_link_libraries(flotilla_arrow_libraries INTERFACE flotilla_arrow_headers)
# It installs the wheel, and the tests run with it. The system's has the packages of packages.txt.
find_program(FLOTILLA_PYTHON python3 HINTS /usr/bin)
find_package(Parquet CONFIG QUIET)
if(Parquet_FOUND)
  target_link_libraries(flotilla_arrow_libraries INTERFACE Parquet::parquet_shared)
  target_include_directories(flotilla_arrow_headers SYSTEM INTERFACE
                             $<TARGET_PROPERTY:Arrow::arrow_shared,INTERFACE_INCLUDE_DIRECTORIES>)
  return()
endif()

set(pyarrow_version 27.0.0)
set(cache_home $ENV{HOME}/.cache)
if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache_home $ENV{XDG_CACHE_HOME})
endif()
set(FLOTILLA_PYARROW ${cache_home}/flotilla/pyarrow-${pyarrow_version} CACHE PATH
    "The folder in which pip has installed pyarrow, or is to")

# Two builds may be configured at once, and a download may be interrupted.
function(flotilla_download_pyarrow)
  file(LOCK ${FLOTILLA_PYARROW}.lock GUARD FUNCTION)
  if(EXISTS ${FLOTILLA_PYARROW})
    return()
  endif()
  if(NOT FLOTILLA_PYTHON)
    message(FATAL_ERROR "Flotilla needs Apache Arrow with Parquet, or python3 and pip to fetch it")
  endif()
  set(draft ${FLOTILLA_PYARROW}.part)
  file(REMOVE_RECURSE ${draft})
  execute_process(
    COMMAND ${FLOTILLA_PYTHON} -m pip install --quiet --disable-pip-version-check --no-deps
            --only-binary :all: --root-user-action ignore --target ${draft} pyarrow==${pyarrow_version}
    COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${draft} ${FLOTILLA_PYARROW})
endfunction()
if(NOT EXISTS ${FLOTILLA_PYARROW})
  flotilla_download_pyarrow()
endif()

file(GLOB FLOTILLA_ARROW_FILES ${FLOTILLA_PYARROW}/pyarrow/libparquet.so.*
     ${FLOTILLA_PYARROW}/pyarrow/libarrow.so.*)
file(GLOB FLOTILLA_ARROW_LICENCES ${FLOTILLA_PYARROW}/pyarrow-*.dist-info/licenses/*)
if(NOT FLOTILLA_ARROW_FILES)
  message(FATAL_ERROR "FLOTILLA_PYARROW is ${FLOTILLA_PYARROW}, which has no pyarrow in it")
endif()
target_include_directories(flotilla_arrow_headers SYSTEM INTERFACE
                           ${FLOTILLA_PYARROW}/pyarrow/include)
target_link_libraries(flotilla_arrow_libraries INTERFACE ${FLOTILLA_ARROW_FILES})
