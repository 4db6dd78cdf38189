add_library(knn_format_fits STATIC format.cpp units.cpp)
knn_layer(knn_format_fits)
target_link_libraries(knn_format_fits PUBLIC knn_shard PRIVATE knn::CFITSIO)
