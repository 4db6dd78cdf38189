add_library(knn_format_arrow STATIC batches.cpp format.cpp values.cpp)
knn_layer(knn_format_arrow)
target_link_libraries(knn_format_arrow PUBLIC knn_arrow)
