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
    input/columns.cpp
    input/hdf5/pickle.cpp
    file/natural_order.cpp
    input/npy/header.cpp
    input/numbering.cpp
    input/read_options.cpp
    input/scalar.cpp
    input/source_text.cpp
    input/vectors/header.cpp)
knn_layer(knn_parsers)
target_link_libraries(knn_parsers PUBLIC knn_core)

add_library(knn_io STATIC
    input/assemble.cpp
    input/blank_rows.cpp
    input/candidates.cpp
    input/catalogue.cpp
    input/convert.cpp
    input/expand.cpp
    file/file.cpp
    input/folder.cpp
    input/foreign.cpp
    input/format.cpp
    input/hdf5/anndata.cpp
    input/hdf5/array.cpp
    hdf5/attributes.cpp
    input/hdf5/candidates.cpp
    input/hdf5/chunk_decoder.cpp
    input/hdf5/inflate_reader.cpp
    input/hdf5/labels.cpp
    hdf5/library.cpp
    input/hdf5/library_reader.cpp
    hdf5/lzf.cpp
    input/hdf5/netcdf.cpp
    input/hdf5/packing.cpp
    input/hdf5/pandas.cpp
    input/hdf5/probe.cpp
    input/hdf5/snapshot.cpp
    input/hdf5/storage.cpp
    input/hdf5/tables.cpp
    input/hdf5/types.cpp
    input/hdf5/virtual.cpp
    input/label_shard.cpp
    input/label_source.cpp
    input/matching.cpp
    input/npy/format.cpp
    file/output_path.cpp
    file/partial_file.cpp
    input/raw_reader.cpp
    result/result_header.cpp
    result/result_layout.cpp
    result/result_reader.cpp
    result/result_writer.cpp
    input/scatter.cpp
    input/shard.cpp
    input/shard_reader.cpp
    input/shard_source.cpp
    result/shard_writer.cpp
    input/vectors/format.cpp)
target_link_libraries(knn_io PUBLIC knn_core knn_parsers PRIVATE knn_hdf5 ZLIB::ZLIB)

if(liblzf_FOUND)
    target_link_libraries(knn_io PRIVATE liblzf::liblzf)
else()
    message(STATUS "liblzf was not found: reading LZF-compressed HDF5 will need a plugin")
endif()
set_source_files_properties(hdf5/lzf.cpp PROPERTIES COMPILE_DEFINITIONS KNN_HAVE_LZF=$<BOOL:${liblzf_FOUND}>)

add_subdirectory(input/csv)
add_subdirectory(export)
add_subdirectory(checkpoint)
add_subdirectory(predict)
