# What is made from a finished result.
target_sources(knn_io PRIVATE
    ann_benchmarks.cpp
    anndata.cpp
    conventions.cpp
    destination.cpp
    flat.cpp
    hdf5_output.cpp
    list_stream.cpp)
