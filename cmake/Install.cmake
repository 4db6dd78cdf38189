# What `cmake --install` puts under a prefix. No file names the prefix, so the tree can be moved.
set(KNN_MODULES "" CACHE STRING "Site modules that the modulefile loads first, such as openmpi/5.0;hdf5;cuda")
set(KNN_INSTALL_MODULEDIR "${CMAKE_INSTALL_DATAROOTDIR}/modulefiles" CACHE STRING
    "Folder for knn_mpi/VERSION, the modulefile; relative to the prefix, or absolute")

# CMake leaves out of the RPATH whatever the compiler searches by itself. On a cluster that includes a newer
# GCC's libstdc++, and every library whose module sets LIBRARY_PATH.
function(knn_site_library_folders result)
    set(folders "")
    foreach(folder IN LISTS CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
        file(GLOB libraries "${folder}/*.so.*")
        # A folder with a C library is the system's own, or a sysroot that is good only for linking.
        if(libraries AND NOT EXISTS "${folder}/libc.so.6" AND NOT folder MATCHES "^(/usr)?/lib(64)?(/|$)|/stubs|/sysroot/")
            list(APPEND folders "${folder}")
        endif()
    endforeach()
    set(${result} "${folders}" PARENT_SCOPE)
endfunction()

function(knn_configure_modulefile file)
    cmake_path(ABSOLUTE_PATH KNN_INSTALL_MODULEDIR BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE folder)
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_BINDIR BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE programs)
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_MANDIR BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE manuals)
    file(RELATIVE_PATH programs "${folder}/knn_mpi" "${programs}")
    file(RELATIVE_PATH manuals "${folder}/knn_mpi" "${manuals}")
    file(RELATIVE_PATH prefix "${folder}/knn_mpi" "${CMAKE_INSTALL_PREFIX}")
    string(REGEX REPLACE "[;, ]+" " " site_modules "${KNN_MODULES}")
    configure_file("${PROJECT_SOURCE_DIR}/modulefiles/knn_mpi.in" "${file}" @ONLY)
endfunction()

function(knn_find_site_libraries target)
    knn_site_library_folders(site_folders)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${site_folders})
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH TRUE)
endfunction()

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/knn_mpi")
foreach(library IN ITEMS knn_mpi_index knn_mpi_distributed)
    if(TARGET ${library})
        set_property(TARGET ${library} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
        knn_find_site_libraries(${library})
        install(TARGETS ${library} EXPORT ${library} LIBRARY COMPONENT library)
        install(EXPORT ${library} NAMESPACE knn_mpi:: DESTINATION "${package_folder}" COMPONENT library)
    endif()
endforeach()
install(DIRECTORY include/knn TYPE INCLUDE COMPONENT library)

include(CMakePackageConfigHelpers)
configure_package_config_file(cmake/knn_mpiConfig.cmake.in knn_mpiConfig.cmake INSTALL_DESTINATION "${package_folder}")
write_basic_package_version_file(knn_mpiConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/knn_mpiConfig.cmake" "${PROJECT_BINARY_DIR}/knn_mpiConfigVersion.cmake"
        DESTINATION "${package_folder}" COMPONENT library)

if(NOT KNN_PROGRAM)
    return()
endif()

# pyarrow's folder is no place that a program can rely on, so Arrow is copied from it.
if(KNN_BUNDLED_LIBRARIES)
    set(private_folder "${CMAKE_INSTALL_LIBDIR}/knn_mpi")
    install(FILES ${KNN_BUNDLED_LIBRARIES} DESTINATION "${private_folder}" COMPONENT program)
    file(GLOB_RECURSE notices "${KNN_PYARROW}-*.dist-info/LICENSE*" "${KNN_PYARROW}-*.dist-info/NOTICE*")
    install(FILES ${notices} DESTINATION "${CMAKE_INSTALL_DOCDIR}/arrow" COMPONENT program)
    file(RELATIVE_PATH private_folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/knn_mpi")
    set_property(TARGET knn_mpi APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${private_folder}")
endif()
knn_find_site_libraries(knn_mpi)
install(TARGETS knn_mpi RUNTIME COMPONENT program)
install(PROGRAMS slurm/knn.sh TYPE BIN COMPONENT program)
install(FILES README.md LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY docs TYPE DOC COMPONENT program)

# Written while installing, so that a build of the program is enough.
set(manual "${PROJECT_BINARY_DIR}/knn_mpi.1")
install(CODE "
    include([[${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake]])
    knn_write_man_page([[$<TARGET_FILE:knn_mpi>]] ${PROJECT_VERSION} [[${manual}]])" COMPONENT program)
install(FILES "${manual}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1" COMPONENT program)

knn_configure_modulefile("${PROJECT_BINARY_DIR}/modulefile")
install(FILES "${PROJECT_BINARY_DIR}/modulefile" DESTINATION "${KNN_INSTALL_MODULEDIR}/knn_mpi"
        RENAME "${PROJECT_VERSION}" COMPONENT modulefile)
