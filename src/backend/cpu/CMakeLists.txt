find_package(hwy 1.0.3 REQUIRED)

add_library(knn_cpu STATIC
    cpu_backend.cpp
    filter_choice.cpp
    prepared_rows.cpp
    search.cpp
    tree_engine.cpp
    worker.cpp
    "${PROJECT_SOURCE_DIR}/kernels/cpu/kernels.cpp")
target_link_libraries(knn_cpu PUBLIC knn_core knn_tree PRIVATE hwy::hwy)
target_compile_options(knn_cpu PRIVATE -fno-math-errno)
knn_optimise_when_sanitized(knn_cpu)

# Highway includes it again for each instruction set.
set_source_files_properties("${PROJECT_SOURCE_DIR}/kernels/cpu/kernels.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
