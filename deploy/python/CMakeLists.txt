# The Python module, and what the wheel holds. pyproject.toml drives this build.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_DIR} NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(flotilla_python NB_SUPPRESS_WARNINGS NB_DOMAIN flotilla ${sources})
set_target_properties(flotilla_python PROPERTIES OUTPUT_NAME _native)
flotilla_enable_warnings(flotilla_python)
flotilla_compile_together(flotilla_python python ${sources})
target_compile_definitions(flotilla_python PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
target_include_directories(flotilla_python PRIVATE ${FLOTILLA_INCLUDE_DIR})
target_link_libraries(flotilla_python PRIVATE flotilla_deploy flotilla_static flotilla_arrow_headers
                      fmt::fmt)
# Other packages in the process must neither see this code nor replace it.
target_link_options(flotilla_python PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic-functions)

if(NOT SKBUILD)
  return()
endif()
install(DIRECTORY flotilla DESTINATION . PATTERN __pycache__ EXCLUDE)
install(FILES _flotilla_command.py DESTINATION .)
install(TARGETS flotilla_python DESTINATION flotilla)
install(TARGETS flotilla_command DESTINATION flotilla/bin)
# trainer/data/tables/table_library.cc looks for the module here.
install(TARGETS flotilla_arrow DESTINATION flotilla/lib/flotilla)
if(FLOTILLA_ARROW_FILES)
  install(FILES ${FLOTILLA_ARROW_FILES} DESTINATION flotilla/lib/flotilla)
  install(FILES ${FLOTILLA_ARROW_LICENCES} DESTINATION flotilla/licences/arrow)
endif()
install(CODE "
  execute_process(
    COMMAND ${Python_EXECUTABLE} -B -m nanobind.stubgen --quiet --recursive --module flotilla._native
            --output-dir flotilla
    WORKING_DIRECTORY \${CMAKE_INSTALL_PREFIX} COMMAND_ERROR_IS_FATAL ANY)")
