add_library(knn_format_hdf5 STATIC
    anndata.cpp
    array.cpp
    candidates.cpp
    chunk_decoder.cpp
    inflate_reader.cpp
    labels.cpp
    library_reader.cpp
    netcdf.cpp
    packing.cpp
    pandas.cpp
    pickle.cpp
    probe.cpp
    snapshot.cpp
    storage.cpp
    tables.cpp
    virtual.cpp)
knn_layer(knn_format_hdf5)
target_link_libraries(knn_format_hdf5 PUBLIC knn_shard knn_hdf5)
