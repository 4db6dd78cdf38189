add_library(knn_cuda_headers INTERFACE)
knn_layer(knn_cuda_headers)
target_link_libraries(knn_cuda_headers INTERFACE knn_kernels)

# wgmma exists on sm_90a alone, whatever else is being compiled for.
add_library(knn_hopper_kernels OBJECT filter_wgmma.cu)
set_target_properties(knn_hopper_kernels PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(knn_hopper_kernels PRIVATE -gencode=arch=compute_90a,code=sm_90a)
target_link_libraries(knn_hopper_kernels PRIVATE knn_cuda_headers)

add_library(knn_cuda_kernels STATIC
    architectures.cu
    arrays.cu
    exact.cu
    filter_float32.cu
    filter_mma.cu
    lists.cu
    prepare.cu
    settle.cu
    shortcuts.cu
    tree.cu
    $<TARGET_OBJECTS:knn_hopper_kernels>)
set_target_properties(knn_hopper_kernels knn_cuda_kernels PROPERTIES UNITY_BUILD OFF)
target_link_libraries(knn_cuda_kernels PUBLIC knn_cuda_headers CUDA::cudart_static)
