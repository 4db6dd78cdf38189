add_library(knn_tree STATIC device_engine.cpp host_order.cpp sampling.cpp tree_backend.cpp)
target_link_libraries(knn_tree PUBLIC knn_core)
knn_optimise_when_sanitized(knn_tree)
