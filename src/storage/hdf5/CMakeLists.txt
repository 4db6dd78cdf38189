# 1.10.7 is the first release that can turn file locking off.
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_package(liblzf CONFIG QUIET)

add_library(knn_hdf5 STATIC attributes.cpp library.cpp lzf.cpp types.cpp)
knn_layer(knn_hdf5)
target_link_libraries(knn_hdf5 PUBLIC knn_shard HDF5::HDF5 ZLIB::ZLIB)
if(HDF5_IS_PARALLEL)
    # Its headers include mpi.h, although we call only the serial interface.
    find_package(MPI REQUIRED COMPONENTS C)
    target_link_libraries(knn_hdf5 PUBLIC MPI::MPI_C)
    target_compile_definitions(knn_hdf5 PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(liblzf_FOUND)
    target_link_libraries(knn_hdf5 PRIVATE liblzf::liblzf)
else()
    message(STATUS "liblzf was not found: reading LZF-compressed HDF5 will need a plugin")
endif()
set_source_files_properties(lzf.cpp PROPERTIES COMPILE_DEFINITIONS KNN_HAVE_LZF=$<BOOL:${liblzf_FOUND}>)
