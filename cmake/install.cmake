# What `cmake --install` and the .deb hold. deploy/package/archive.sh adds the shared libraries.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

get_property(public_headers GLOBAL PROPERTY FLOTILLA_PUBLIC_HEADERS)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/flotilla/${folder})
endforeach()
install(FILES fleet/flotilla.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/flotilla)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/flotilla)
install(TARGETS flotilla EXPORT flotilla INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS flotilla_command)
# trainer/data/tables/table_library.cc looks for the module here.
install(TARGETS flotilla_arrow DESTINATION lib/flotilla)
if(FLOTILLA_ARROW_FILES)
  install(FILES ${FLOTILLA_ARROW_FILES} DESTINATION lib/flotilla)
  install(FILES ${FLOTILLA_ARROW_LICENCES} DESTINATION ${CMAKE_INSTALL_DOCDIR}/bundled/arrow)
endif()
install(EXPORT flotilla NAMESPACE flotilla:: FILE flotilla-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(flotilla-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/flotilla-config-version.cmake DESTINATION ${package_dir})

install(DIRECTORY deploy/kubernetes deploy/mpi deploy/slurm examples
        DESTINATION ${CMAKE_INSTALL_DATADIR}/flotilla USE_SOURCE_PERMISSIONS
        REGEX examples/CMakeLists.txt EXCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Flotilla project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Parameter-server training for click and recommendation models")
set(CPACK_PACKAGE_DESCRIPTION "The flotilla command, and the C++ library with its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
