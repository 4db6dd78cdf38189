# The installed libraries. They hold no code of their own, and export only what exports.map names: above all not the
# static CUDA runtime, which must not be confused with a caller's.
function(knn_add_library name)
    set(target knn_mpi_${name})
    add_library(${target} SHARED ${ARGN})
    add_library(knn_mpi::${name} ALIAS ${target})
    target_include_directories(${target} INTERFACE
        "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
    target_compile_features(${target} INTERFACE cxx_std_17)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:--as-needed)
    set_target_properties(${target} PROPERTIES
        EXPORT_NAME ${name}
        VERSION ${PROJECT_VERSION}
        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
        LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endfunction()

knn_add_library(index $<TARGET_OBJECTS:knn_index> $<TARGET_OBJECTS:knn_cluster>)
target_link_libraries(knn_mpi_index PRIVATE knn_cluster)

if(KNN_PROGRAM)
    find_package(MPI REQUIRED COMPONENTS C)
    knn_add_library(distributed $<TARGET_OBJECTS:knn_mpi_transport>)
    target_link_libraries(knn_mpi_distributed
        PUBLIC knn_mpi_index "$<BUILD_INTERFACE:MPI::MPI_C>" "$<INSTALL_INTERFACE:MPI::MPI_CXX>"
        PRIVATE knn_options)
    target_compile_definitions(knn_mpi_distributed INTERFACE "$<BUILD_INTERFACE:OMPI_SKIP_MPICXX;MPICH_SKIP_MPICXX>")
    # So that a build of the program is all that installing needs.
    add_dependencies(knn_mpi knn_mpi_distributed)
endif()
