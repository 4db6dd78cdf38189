knn_require(hwy libhwy-dev libhwy 1.0.3)

add_library(knn_cpu_kernels STATIC kernels.cpp)
knn_layer(knn_cpu_kernels)
target_link_libraries(knn_cpu_kernels PUBLIC knn_kernels PRIVATE hwy::hwy)
target_compile_options(knn_cpu_kernels PRIVATE -fno-math-errno)
knn_optimise_when_sanitized(knn_cpu_kernels)
# Highway includes the file again for each instruction set.
set_target_properties(knn_cpu_kernels PROPERTIES UNITY_BUILD OFF)
