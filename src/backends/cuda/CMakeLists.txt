add_library(knn_cuda STATIC options.cpp)
knn_layer(knn_cuda)
target_link_libraries(knn_cuda PUBLIC knn_scan)

if(NOT KNN_HAVE_CUDA)
    target_sources(knn_cuda PRIVATE absent.cpp)
    return()
endif()

target_sources(knn_cuda PRIVATE
    cuda_device.cpp
    device_arrays.cpp
    error_model.cpp
    filter.cpp
    gpu.cpp
    pinned_pool.cpp
    runtime.cpp
    survey.cpp
    tree_executor.cpp
    workspace.cpp)
target_link_libraries(knn_cuda PRIVATE knn_cuda_kernels ${CMAKE_DL_LIBS})
