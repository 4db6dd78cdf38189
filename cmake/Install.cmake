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
    string(REGEX REPLACE "[;, ]+" " " site_modules "${KNN_MODULES}")
    configure_file("${PROJECT_SOURCE_DIR}/modulefiles/knn_mpi.in" "${file}" @ONLY)
endfunction()

knn_site_library_folders(site_folders)
set_property(TARGET knn_mpi APPEND PROPERTY INSTALL_RPATH ${site_folders})
set_property(TARGET knn_mpi PROPERTY INSTALL_RPATH_USE_LINK_PATH TRUE)
install(TARGETS knn_mpi RUNTIME COMPONENT program)
install(PROGRAMS slurm/knn.sh TYPE BIN COMPONENT program)
install(FILES README.md LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY docs TYPE DOC COMPONENT program)

# Written while installing, so that a build of the program alone is enough.
set(manual "${PROJECT_BINARY_DIR}/knn_mpi.1")
install(CODE "
    include([[${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake]])
    knn_write_man_page([[$<TARGET_FILE:knn_mpi>]] ${PROJECT_VERSION} [[${manual}]])" COMPONENT program)
install(FILES "${manual}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1" COMPONENT program)

knn_configure_modulefile("${PROJECT_BINARY_DIR}/modulefile")
install(FILES "${PROJECT_BINARY_DIR}/modulefile" DESTINATION "${KNN_INSTALL_MODULEDIR}/knn_mpi"
        RENAME "${PROJECT_VERSION}" COMPONENT modulefile)
