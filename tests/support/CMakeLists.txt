add_library(knn_test_support STATIC data.cpp table.cpp)
target_link_libraries(knn_test_support PUBLIC knn_core)
knn_optimise_when_sanitized(knn_test_support)
