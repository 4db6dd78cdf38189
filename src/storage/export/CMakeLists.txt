# What is made from a finished result.
target_sources(knn_io PRIVATE
    ann_benchmarks.cpp
    anndata.cpp
    byte_store.cpp
    connectivities.cpp
    conventions.cpp
    csv_output.cpp
    destination.cpp
    flat.cpp
    hdf5_output.cpp
    ids.cpp
    list_stream.cpp
    relay.cpp
    table_output.cpp
    tables.cpp
    watched_labels.cpp)

target_compile_definitions(knn_io PRIVATE KNN_HAVE_ARROW=$<BOOL:${KNN_HAVE_ARROW}>)
if(KNN_HAVE_ARROW)
    target_sources(knn_io PRIVATE parquet_output.cpp)
    target_link_libraries(knn_io PRIVATE knn_arrow)
endif()
