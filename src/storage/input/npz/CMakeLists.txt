add_library(knn_format_npz STATIC archive.cpp format.cpp)
knn_layer(knn_format_npz)
target_link_libraries(knn_format_npz PUBLIC knn_numpy PRIVATE knn::LIBZIP)
