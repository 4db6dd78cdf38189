# 1.10.7 is the first release that can turn file locking off.
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy 1.0.3 REQUIRED)
find_package(liblzf CONFIG QUIET)

add_library(knn_hdf5 INTERFACE)
target_link_libraries(knn_hdf5 INTERFACE HDF5::HDF5)
if(HDF5_IS_PARALLEL)
    # Its headers include mpi.h, although we call only the serial interface.
    find_package(MPI REQUIRED COMPONENTS C)
    target_link_libraries(knn_hdf5 INTERFACE MPI::MPI_C)
    target_compile_definitions(knn_hdf5 INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

# What interprets a user's bytes, and touches no file. The fuzzers link this alone.
add_library(knn_parsers STATIC
    columns.cpp
    hdf5/pickle.cpp
    natural_order.cpp
    npy/header.cpp
    numbering.cpp
    read_options.cpp
    scalar.cpp
    source_text.cpp
    vectors/header.cpp)
knn_layer(knn_parsers)
target_link_libraries(knn_parsers PUBLIC knn_core)

add_library(knn_io STATIC
    assemble.cpp
    blank_rows.cpp
    candidates.cpp
    catalogue.cpp
    convert.cpp
    expand.cpp
    file.cpp
    folder.cpp
    foreign.cpp
    format.cpp
    hdf5/anndata.cpp
    hdf5/array.cpp
    hdf5/attributes.cpp
    hdf5/candidates.cpp
    hdf5/chunk_decoder.cpp
    hdf5/inflate_reader.cpp
    hdf5/labels.cpp
    hdf5/library.cpp
    hdf5/library_reader.cpp
    hdf5/lzf.cpp
    hdf5/netcdf.cpp
    hdf5/packing.cpp
    hdf5/pandas.cpp
    hdf5/probe.cpp
    hdf5/snapshot.cpp
    hdf5/storage.cpp
    hdf5/tables.cpp
    hdf5/types.cpp
    hdf5/virtual.cpp
    label_shard.cpp
    label_source.cpp
    matching.cpp
    npy/format.cpp
    output_path.cpp
    partial_file.cpp
    raw_reader.cpp
    result_header.cpp
    result_layout.cpp
    result_reader.cpp
    result_writer.cpp
    scatter.cpp
    shard.cpp
    shard_reader.cpp
    shard_source.cpp
    shard_writer.cpp
    vectors/format.cpp)
target_link_libraries(knn_io PUBLIC knn_core knn_parsers PRIVATE knn_hdf5 ZLIB::ZLIB)

if(liblzf_FOUND)
    target_link_libraries(knn_io PRIVATE liblzf::liblzf)
else()
    message(STATUS "liblzf was not found: reading LZF-compressed HDF5 will need a plugin")
endif()
set_source_files_properties(hdf5/lzf.cpp PROPERTIES COMPILE_DEFINITIONS KNN_HAVE_LZF=$<BOOL:${liblzf_FOUND}>)

add_subdirectory(csv)
add_subdirectory(export)
add_subdirectory(resume)
