add_library(knn_format_npy STATIC format.cpp)
target_link_libraries(knn_format_npy PUBLIC knn_numpy)
