target_sources(knn_io PRIVATE box.cpp)
