# 1.10.7 is the first release that can turn file locking off.
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)

add_library(knn_hdf5 INTERFACE)
target_link_libraries(knn_hdf5 INTERFACE HDF5::HDF5)
if(HDF5_IS_PARALLEL)
    # Its headers include mpi.h, although we call only the serial interface.
    find_package(MPI REQUIRED COMPONENTS C)
    target_link_libraries(knn_hdf5 INTERFACE MPI::MPI_C)
    target_compile_definitions(knn_hdf5 INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

add_library(knn_io STATIC
    catalogue.cpp
    checkpoint.cpp
    expand.cpp
    file.cpp
    fingerprint.cpp
    format.cpp
    hdf5/chunk_decoder.cpp
    hdf5/inflate_reader.cpp
    hdf5/library.cpp
    hdf5/library_reader.cpp
    hdf5/probe.cpp
    hdf5/storage.cpp
    hdf5/types.cpp
    hdf5/virtual.cpp
    natural_order.cpp
    output_path.cpp
    partial_file.cpp
    raw_reader.cpp
    read_options.cpp
    result_header.cpp
    result_layout.cpp
    result_reader.cpp
    result_writer.cpp
    search_output.cpp
    shard.cpp
    shard_source.cpp
    shard_writer.cpp)
target_link_libraries(knn_io PUBLIC knn_core PRIVATE knn_hdf5 ZLIB::ZLIB)

add_subdirectory(export)
