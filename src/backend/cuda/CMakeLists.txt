add_library(knn_cuda STATIC options.cpp absent.cpp)
target_link_libraries(knn_cuda PUBLIC knn_core)
