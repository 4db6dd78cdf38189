add_library(knn_benchmark MODULE library.cpp)
target_link_libraries(knn_benchmark PRIVATE knn_cluster)
# Its static CUDA runtime must not be confused with the one that the peers load.
target_link_options(knn_benchmark PRIVATE "LINKER:--exclude-libs,ALL")
set_target_properties(knn_benchmark PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
