add_library(knn_cpu STATIC copies.cpp cpu_backend.cpp filter_choice.cpp prepared_rows.cpp search.cpp sketch.cpp
    worker.cpp)
knn_layer(knn_cpu)
target_link_libraries(knn_cpu PUBLIC knn_scan)
target_compile_options(knn_cpu PRIVATE -fno-math-errno -fno-semantic-interposition)
knn_optimise_when_sanitized(knn_cpu)
