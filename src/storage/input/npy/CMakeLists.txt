add_library(knn_format_npy STATIC format.cpp header.cpp)
knn_layer(knn_format_npy)
target_link_libraries(knn_format_npy PUBLIC knn_shard)
