add_library(knn_test_support STATIC data.cpp table.cpp)
target_link_libraries(knn_test_support PUBLIC knn_core)

add_library(knn_scenario STATIC scenario.cpp)
target_link_libraries(knn_scenario PUBLIC knn_test_support GTest::gmock)
target_compile_options(knn_scenario PRIVATE -O1)
knn_optimise_when_sanitized(knn_test_support)
