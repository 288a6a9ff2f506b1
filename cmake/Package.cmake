# The manual, and the Debian packages that cpack makes.
set(manual_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/gyre)
install(FILES README.md LICENSE DESTINATION ${manual_folder})
install(FILES LICENSE RENAME copyright DESTINATION ${manual_folder})
install(DIRECTORY configs docs examples DESTINATION ${manual_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Gyre project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Train, run and export recurrent networks")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# The MPI module is a package of its own, so that only those who want MPI get it.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME gyre)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_SUGGESTS gyre-mpi)
set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION "The gyre program, the C++ libraries with their headers, and the manual.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "gyre (= ${PROJECT_VERSION}), openmpi-bin")
set(CPACK_DEBIAN_MPI_DESCRIPTION "The module that lets gyre train on several machines under mpirun.")
include(CPack)
