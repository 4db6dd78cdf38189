add_library(knn_device STATIC device_backend.cpp sweep.cpp uploader.cpp)
target_link_libraries(knn_device PUBLIC knn_core)
