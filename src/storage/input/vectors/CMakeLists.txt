add_library(knn_format_vectors STATIC format.cpp header.cpp)
knn_layer(knn_format_vectors)
target_link_libraries(knn_format_vectors PUBLIC knn_shard)
